"""Times a step with a teacher, EWC or frozen layers beside a plain one, for docs/performance.md."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

import click
import torch

from forebear.cluster.local import LocalBuilder
from forebear.spaces.loading import load_study
from forebear.stages import kinds
from forebear.stages.blocks import anchor
from forebear.stages.cost import flops
from forebear.stages.plans import Plan
from forebear.stages.prepare import prepare
from forebear.stages.store import Store

ON_GPU = torch.cuda.is_available()


def variants(plain):
    """The teacher is untrained and reads the child's own source, which changes no step's work."""
    teacher = replace(plain, schedule=replace(plain.schedule, max_steps=0))
    child = replace(plain, start=kinds.Start((teacher,)))
    (part,), (cross_entropy,) = plain.mixture, plain.terms
    taught = replace(child, mixture=(replace(part, teacher_source=part.source),))
    js, frozen = (
        kinds.OutputDivergence(teacher, "js", 1.0, False),
        kinds.Frozen(plain.size.decoder_layers * 2 // 3),
    )
    return {
        "warm-up": replace(
            taught,
            terms=(cross_entropy, js, *anchor(teacher, 2.0, weighted=False)),
            schedule=replace(plain.schedule, max_steps=300),
        ),
        "plain": child,
        "frozen layers": replace(child, frozen=frozen),
        "EWC": replace(child, terms=(cross_entropy, *anchor(teacher, 1.0, weighted=False))),
        "TSFT step 2": replace(child, terms=(cross_entropy, kinds.EncoderDistillation(teacher, 4.0, 2.0))),
        "TSFT step 1": replace(taught, terms=(js,), frozen=frozen),
        "consist": replace(taught, terms=(cross_entropy, js)),
    }


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, resolve_path=True, path_type=Path))
def main(data):
    steps, pieces = (700, 32000) if ON_GPU else (300, 4000)
    training = {"max_steps": steps, "valid_every": steps, "batch_tokens": 1024, "select_by": "loss"}
    study = {
        "source": "de",
        "target": "en",
        "data": {split: str(data / "multi30k" / split) for split in ("train", "valid", "test")},
        "model": "base" if ON_GPU else "small",
        "vocabulary_sizes": {"shared": pieces, "child": pieces},
        "recipe": {"method": "scratch", "child_training": training},
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "study.yaml").write_text(json.dumps(study))
        loaded, store = load_study(Path(folder, "study.yaml")), Store(Path(folder, "store"))
        task = prepare(loaded.file, store, Path(folder), print, lambda event: None).task
        stages = variants(Plan.of(task, loaded.space.fixed).model)
        LocalBuilder(store, "auto", lambda event: None).build(list(stages.values()))
        del stages["warm-up"]
        seconds = {name: store.facts(stage)["step_seconds"] for name, stage in stages.items()}
        click.echo("| step | ms | time over plain | teacher's products |")
        for name, stage in stages.items():
            ratios = seconds[name] / seconds["plain"], flops(stage) / flops(stages["plain"])
            click.echo(
                f"| {name} | {1000 * seconds[name] / steps:.1f} | {ratios[0]:.2f}× | {ratios[1]:.2f}× |"
            )


if __name__ == "__main__":
    main()
