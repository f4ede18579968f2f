"""Trains `tiny` children of every lineage of up to two rounds, and writes the table that replay.py reads.

It takes about 1.5 hours of one core, and goes on from what the folder's store has.
"""

import json
from dataclasses import asdict
from pathlib import Path

import click

from forebear.cluster.local import LocalBuilder
from forebear.search.ranking import rank_parents
from forebear.spaces.loading import load_study
from forebear.stages.plans import Plan
from forebear.stages.prepare import prepare
from forebear.stages.store import Store

HERE = Path(__file__).parent
TABLE = HERE / "tables/lineages.json"
CHILDREN, SEEDS = ("az", "ca", "id"), (1, 2, 3)
# The table has no parents at a lower budget, so the search may not scout with them.
RECIPE = {
    "method": "tm",
    "lineage": {"orderings": ["de", "es", "tr", "fi"], "max_rounds": 2},
    "parent_budget": 1,
}
FINNISH = {split: f"../data/tatoeba/fi-en/{split}" for split in ("train", "valid")}


def core_seconds(store, stages):
    return sum(facts.get("cpu_seconds", facts.get("seconds", 0)) for facts in map(store.facts, stages))


def record(child, store, folder):
    overrides = [
        "compare=null",
        "seeds=1",
        f"recipe={json.dumps(RECIPE)}",
        f"parents.fi={json.dumps(FINNISH)}",
    ]
    study = load_study(HERE / f"studies/{child}.yaml", overrides)
    task = prepare(study.file, store, folder, print, lambda event: None).task
    parents, runs = {}, {}
    for point in study.space.points():
        plans = [Plan.of(task, study.space.settings_at(point), seed) for seed in SEEDS]
        LocalBuilder(store, "auto", lambda event: None).build([plan.goal for plan in plans])
        (parent,) = plans[0].model.start.models
        parents[parent.label] = round(core_seconds(store, [parent]), 1)
        runs[plans[0].recipe.name] = [
            {
                "chrf": round(store.facts(plan.goal)["scores"]["chrf"], 2),
                "seconds": round(core_seconds(store, [plan.model, plan.goal.hypotheses, plan.goal]), 1),
                "curve": [round(point["chrf"], 1) for point in store.facts(plan.model)["curve"]],
            }
            for plan in plans
        ]
    sizes = {
        corpus.name: [[text.lines, text.letters] for text in (corpus.train.source, corpus.train.target)]
        for corpus in (task.child, *task.parents.values())
    }
    ranking = [asdict(each) for each in rank_parents(task, store)]
    return {"sizes": sizes, "ranking": ranking, "parents": parents, "runs": runs}


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(path_type=Path))
def main(folder):
    rows = (f'"{child}": {json.dumps(record(child, Store(folder / "store"), folder))}' for child in CHILDREN)
    TABLE.write_text("{" + ",\n".join(rows) + "}\n")


if __name__ == "__main__":
    main()
