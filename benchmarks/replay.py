"""Replays searches for the best lineage on the table of real trainings. Prints a table of docs/search.md.

Both searches have the store, so a parent is paid for once. A search has arrived when the lineage of its
best trial is within 0.5 chrF of the best lineage, by their means over the child seeds.
"""

import json
import math
import random
from statistics import fmean, median

import click
import optuna
from lineage_table import RECIPE, TABLE

from forebear.search.ranking import Ranked
from forebear.search.sampling import Sampler, suggest
from forebear.spaces.space import Space
from forebear.spaces.study import SIZES, Decoding, VocabularySizes
from forebear.stages.cost import flops
from forebear.stages.kinds import Cleaned, Pairs, PinnedVocabulary
from forebear.stages.plans import Plan
from forebear.stages.stage import graph
from forebear.stages.task import Corpus, Task

SPACE = Space.parse(RECIPE)
NEAR, MOST_TRIALS = 0.5, 200


def task_of(table):
    """Planning needs only the corpora's sizes."""

    def corpus(name, sizes):
        pairs = Pairs(
            *(
                Cleaned(label=name, digest=f"{name}{side}", lines=lines, letters=letters)
                for side, (lines, letters) in enumerate(sizes)
            )
        )
        return Corpus(name, name, pairs, pairs)

    child, *parents = (corpus(*each) for each in table["sizes"].items())
    english = PinnedVocabulary(label="en", digest="en")
    by_name = {each.name: each for each in parents}
    return Task("en", "target", english, child, by_name, {}, SIZES["tiny"], VocabularySizes(), Decoding(), 1)


class Replay:
    """One search's view of the table: each lineage has one of its child seeds, and a bill."""

    def __init__(self, table, seed):
        draw = random.Random(seed)
        self.runs = {name: draw.choice(runs) for name, runs in table["runs"].items()}
        self._means = {name: fmean(run["chrf"] for run in runs) for name, runs in table["runs"].items()}
        self._parents, self.bill, self._scores = table["parents"], {}, {}

    def cost(self, goal):
        return sum(flops(stage) for stage in graph([goal]) if stage.label not in self.bill)

    def run(self, plan, share=1.0):
        name = plan.recipe.name
        self.bill |= {stage.label: self._parents[stage.label] for stage in plan.main_stages[:-1]}
        if name not in self._scores:
            self.bill[name] = self.bill.get(name, 0) + share * self.runs[name]["seconds"]
        if share == 1:
            self._scores[name] = self.runs[name]["chrf"]
        return self.runs[name]["chrf"]

    def arrived(self):
        leader = max(self._scores, key=self._scores.get, default=None)
        return leader is not None and self._means[leader] >= max(self._means.values()) - NEAR


def forebear_search(table, plan, replay, seed):
    ranking = [Ranked(**each) for each in table["ranking"]]
    sampler = Sampler(SPACE, "tpe", seed, ranking=ranking, plan=plan, cost=replay.cost)
    while candidate := sampler.ask():
        sampler.tell(candidate, "complete", replay.run(candidate.plan))
        yield


def plain_search(table, plan, replay, seed):
    """Optuna's TPE and ASHA, with the defaults that Tune gives them."""
    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=seed),
        pruner=optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=4),
    )
    for _ in range(MOST_TRIALS):
        trial = study.ask()
        planned = plan(SPACE.draw(lambda name, axis, trial=trial: suggest(trial, name, axis)))
        curve = replay.runs[planned.recipe.name]["curve"]
        for step, score in enumerate(curve[1:-1], start=1):
            trial.report(score, step)
            if trial.should_prune():
                replay.run(planned, step / (len(curve) - 1))
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
        else:
            study.tell(trial, replay.run(planned))
        yield


def seconds_to_arrive(search, table, seeds):
    """The median. A search that never arrives counts as endless."""
    task, plans, costs = task_of(table), {}, []

    def plan(settings):
        name = json.dumps(settings)
        return plans[name] if name in plans else plans.setdefault(name, Plan.of(task, settings))

    for seed in range(seeds):
        replay = Replay(table, seed)
        arrived = any(replay.arrived() for _ in search(table, plan, replay, seed))
        costs.append(sum(replay.bill.values()) if arrived else math.inf)
    return median(costs), costs.count(math.inf)


@click.command(help=__doc__)
@click.option("--seeds", default=50)
@click.argument("children", nargs=-1)
def main(seeds, children):
    tables = json.loads(TABLE.read_text())
    click.echo("| child | Forebear, core-seconds | never | TPE and ASHA | never | share |")
    for child in children or tables:
        ours, plain = (
            seconds_to_arrive(search, tables[child], seeds) for search in (forebear_search, plain_search)
        )
        cells = " | ".join(f"{figure:,.0f}" for figure in (*ours, *plain))
        click.echo(f"| {child} | {cells} | {ours[0] / plain[0]:.2f} |")


if __name__ == "__main__":
    main()
