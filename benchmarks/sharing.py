"""Compares the compute of searches on studies/az-tsft.yaml. Prints a table of docs/search.md.

`plain` lets Tune, Optuna's TPE and ASHA choose the trials. It runs them on Forebear's dispatcher, measures
what that took, and adds up what each trial's whole pipeline would have. `ours` then lets Forebear choose,
and pays for each stage that it uses as though the store were empty.
"""

import json
from pathlib import Path

import click
import psutil
from lineage_table import HERE, core_seconds

from forebear.cluster.local import LocalBuilder
from forebear.search import load_study, tunable
from forebear.search.ranking import rank_parents
from forebear.search.sampling import Sampler
from forebear.stages.cost import flops
from forebear.stages.plans import Plan
from forebear.stages.prepare import prepare
from forebear.stages.stage import graph
from forebear.stages.store import Store

STUDY = HERE / "studies/az-tsft.yaml"
FOLDER = click.argument("folder", type=click.Path(resolve_path=True, path_type=Path))


@click.group(help=__doc__)
def main():
    pass


@main.command()
@FOLDER
def plain(folder):
    from ray import tune
    from ray.tune.schedulers import ASHAScheduler
    from ray.tune.search.optuna import OptunaSearch

    store, study = Store(folder / "store"), load_study(STUDY)
    before = {path.name for path in store.root.glob("*")}
    with tunable(study, folder / "plain", store=store.root) as ours:
        config = tune.TuneConfig(
            metric="chrf",
            mode="max",
            num_samples=study.file.search.trials,
            search_alg=OptunaSearch(seed=1),
            scheduler=ASHAScheduler(time_attr="step", max_t=301, grace_period=60),
            max_concurrent_trials=2,
            reuse_actors=True,
        )
        run = tune.RunConfig(storage_path=str(folder / "tune"), verbose=0)
        results = tune.Tuner(ours.trainable, param_space=ours.space, tune_config=config, run_config=run).fit()
        # The last two figures are those of a process's children that have ended.
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        spent = sum(sum(each.cpu_times()[:4]) for each in processes)
        trials = [(ours.plan(result.config), result.metrics) for result in results]

    complete = [
        (plan, metrics["chrf"]) for plan, metrics in trials if store.has(plan.goal) and "model" in metrics
    ]
    last_stage = core_seconds(store, [plan.model for plan, _ in complete]) / len(complete)
    pipelines, pruned = [], 0.0
    for plan, metrics in trials:
        is_complete = "model" in metrics
        pipelines.append(graph([plan.goal] if is_complete else plan.model.upstream))
        pruned += 0 if is_complete else last_stage * metrics["step"] / plan.model.schedule.max_steps
    distinct = {stage for stages in pipelines for stage in stages}
    found = {
        "best chrF": max(score for _, score in complete),
        "complete trials": len(complete),
        "whole pipelines": sum(core_seconds(store, stages) for stages in pipelines) + pruned,
        "ideal": core_seconds(store, distinct) + pruned,
        "stored before": core_seconds(store, [stage for stage in distinct if stage.key in before]),
        "all processes spent": spent,
    }
    (folder / "plain.json").write_text(json.dumps(found))
    click.echo(json.dumps(found, indent=1))


@main.command()
@FOLDER
@click.option("--seed", "seeds", multiple=True, default=[1, 2, 3])
def ours(folder, seeds):
    """Stops at the plain search's score, or after as many trials. It prunes none."""
    store, study = Store(folder / "store"), load_study(STUDY)
    baseline = json.loads((folder / "plain.json").read_text())
    task = prepare(study.file, store, folder / "plain", print, lambda event: None).task
    for seed in seeds:
        used, best = set(), 0
        sampler = Sampler(
            study.space,
            "tpe",
            seed,
            ranking=rank_parents(task, store),
            plan=lambda settings: Plan.of(task, settings),
            cost=lambda goal, used=used: sum(map(flops, set(graph([goal])) - used)),
        )
        for number in range(1, study.file.search.trials + 1):
            plan = (candidate := sampler.ask()).plan
            LocalBuilder(store, "auto", lambda event: None).build([plan.goal])
            score = store.facts(plan.goal)["scores"]["chrf"]
            sampler.tell(candidate, "complete", score)
            used.update(graph([plan.goal]))
            best, share = max(best, score), core_seconds(store, used) / baseline["whole pipelines"]
            click.echo(f"{seed} {number} {plan.recipe.name}: {score:.2f}, best {best:.2f}, share {share:.3f}")
            if best >= baseline["best chrF"]:
                break


if __name__ == "__main__":
    main()
