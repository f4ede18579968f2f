"""Times Forebear beside Transformers, eole and CTranslate2, and prints the tables of docs/performance.md.

Every timing has a process of its own, and a peer's figure is that of its fastest setting. Tools take
turns, and each keeps its best round, so that a busy moment of the machine counts against none of them.
Run it with nothing else running. It uses the GPU if there is one.
"""

import json
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from itertools import accumulate
from pathlib import Path

import click
import sacrebleu
import torch
import torch.utils.benchmark

from forebear.corpus.lines import read_lines
from forebear.corpus.moses import find_sides, read_pairs

FOREBEAR = (sys.executable, "-P", "-m", "forebear.cli")
ON_GPU = torch.cuda.is_available()
CORPORA = {"tatoeba": ("tatoeba/de-en", "de"), "multi30k": ("multi30k", "de"), "news": ("mafand/lg-en", "lg")}
DROPOUT = 0.1
DECODED_CHARACTERS, GPU_SENTENCES = 70_000, 2000
TRAINING_PEERS = {
    "Transformers": [
        {"peer": "transformers_training", "attention": kind} for kind in ("sdpa", "eager")[: 2 - ON_GPU]
    ],
    "eole": [{"peer": "eole_training", "autocast": autocast} for autocast in (True, False)],
}
BATCHES = (512, 2048) if ON_GPU else (32, 128)
DECODERS = {
    "Forebear": [{"peer": "forebear_decoding"}],
    "CTranslate2 float32": [
        {"peer": "ctranslate2_decoding", "precision": "float32", "batch": n} for n in BATCHES
    ],
    "CTranslate2 int8": [{"peer": "ctranslate2_decoding", "precision": "int8", "batch": n} for n in BATCHES],
    "Transformers": [{"peer": "transformers_decoding", "batch": n} for n in BATCHES],
}


def run(*command):
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr.strip().splitlines()[-1])
    return done.stdout


def time_peer(job):
    """None if the peer isn't installed, or refuses this setting."""
    if not find_spec(job["peer"].split("_")[0]):
        return None
    try:
        return float(run(sys.executable, Path(__file__).with_name("peers.py"), json.dumps(job)).split()[-1])
    except RuntimeError as error:
        click.echo(f"{job['peer']} did not run: {error}", err=True)
        return None


def forebear_train(data, corpus, size, out, pieces, seed=0, **training):
    """Target tokens a second, as `forebear train` reports them: over all steps, the first ones too."""
    folder, language = CORPORA[corpus]
    study = {
        "source": language,
        "target": "en",
        "data": {split: str(data / folder / split) for split in ("train", "valid", "test")},
        "model": size,
        # The English vocabulary is learnt from parents. Multi30k alone can't fill 32,000 pieces.
        "parents": {"de": {"train": [str(data / each / "train") for each in ("multi30k", "tatoeba/de-en")]}}
        if ON_GPU
        else {},
        "vocabulary_sizes": {"shared": pieces, "child": pieces},
        "recipe": {"method": "scratch"},
        "child_training": {
            "select_by": "loss",
            "dropout": DROPOUT,
            "valid_every": training["max_steps"],
            **training,
        },
        "decoding": {"beam": 1},
        "tracking": "none",
        "seed": seed,
    }
    out.mkdir(parents=True, exist_ok=True)
    (out / "study.yaml").write_text(json.dumps(study))
    run(*FOREBEAR, "train", out / "study.yaml", "--out", out, "--store", out.parent / "store")
    stages = json.loads((out / "result.json").read_text())["stages"]
    return stages["target_tokens"] / stages["step_seconds"] if stages["trained"] else None


def fastest(settings, job, rounds, before_each_round=lambda: None):
    """Each tool's best rate and the setting that gave it. Later rounds run only that setting."""
    best = {}
    for _ in range(rounds):
        before_each_round()
        for tool, options in settings.items():
            for option in [best[tool][1]] if tool in best else options:
                rate = time_peer(job(tool) | option)
                if rate and rate > best.get(tool, (0,))[0]:
                    best[tool] = (rate, option)
    return {tool: rate for tool, (rate, _) in best.items()}


def row(*cells):
    click.echo(
        "| " + " | ".join(f"{cell:,.0f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |"
    )


def time_training(data, corpus, size, batch_tokens, pieces, rounds, scratch):
    steps = round(3000 * (1024 / batch_tokens) ** 0.6) if ON_GPU else 600
    folder, language = CORPORA[corpus]
    source, target = find_sides(data / folder / "train", language, "en")
    ours, outs = [], [scratch / f"{corpus}-{size}-{batch_tokens}-{turn}" for turn in range(rounds)]
    job = {"model": str(outs[0] / "best"), "source": str(source), "target": str(target), "dropout": DROPOUT}
    job |= {"batch_tokens": batch_tokens, "steps": steps // (15 if ON_GPU else 4 if size == "tiny" else 8)}

    def our_turn():
        ours.append(
            forebear_train(
                data,
                corpus,
                size,
                outs[len(ours)],
                pieces,
                len(ours),
                max_steps=steps,
                batch_tokens=batch_tokens,
            )
        )

    peers = fastest(TRAINING_PEERS, lambda _: job, rounds, our_turn)
    ratio = f"{max(ours) / max(peers.values()):.1f}×" if peers else ""
    row(corpus, size, batch_tokens, max(ours), *(peers.get(tool, "") for tool in TRAINING_PEERS), ratio)


def time_decoding(data, corpus, model, rounds, scratch):
    folder, language = CORPORA[corpus]
    pairs = list(read_pairs(*find_sides(data / folder / "test", language, "en")))
    if ON_GPU:
        pairs = [*pairs, *read_pairs(*find_sides(data / folder / "valid", language, "en"))][:GPU_SENTENCES]
    else:
        sizes = accumulate(len(pair.source) for pair in pairs)
        pairs = [pair for pair, size in zip(pairs, sizes, strict=True) if size < DECODED_CHARACTERS]
    source = scratch / "source"
    source.write_text("".join(f"{pair.source}\n" for pair in pairs))
    for kind in filter(find_spec, ("ctranslate2", "transformers")):
        run(*FOREBEAR, "export", model, "--format", kind, "--out", scratch / corpus / kind)

    def job(tool):
        exported = scratch / corpus / tool.split()[0].lower()
        return {
            "model": str(model),
            "exported": str(exported),
            "source": str(source),
            "output": str(scratch / tool),
        }

    def cell(tool):
        bleu = sacrebleu.corpus_bleu(
            list(read_lines(scratch / tool)), [[pair.target for pair in pairs]]
        ).score
        return f"{rates[tool]:,.0f} ({bleu:.1f})"

    rates = fastest(DECODERS, job, rounds)
    row(corpus, *(cell(tool) if tool in rates else "" for tool in DECODERS))


def matrix_peak():
    square = torch.randn(
        8192 if ON_GPU else 2048, 2048, dtype=torch.bfloat16, device="cuda" if ON_GPU else "cpu"
    )
    timer = torch.utils.benchmark.Timer(
        "square @ square.T", globals={"square": square}, num_threads=torch.get_num_threads()
    )
    return 2 * square.numel() * len(square) / min(timer.blocked_autorange(min_run_time=1).times)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.option("--corpus", "corpora", multiple=True, type=click.Choice(list(CORPORA)), default=list(CORPORA))
@click.option("--size", "sizes", multiple=True, default=["base"] if ON_GPU else ["tiny", "small"])
@click.option(
    "--batch-tokens", "batches", multiple=True, type=int, default=[1024, 4096, 16384] if ON_GPU else [1024]
)
@click.option("--pieces", default=32000 if ON_GPU else 4000, help="The size of each vocabulary.")
@click.option("--rounds", default=1)
@click.option("--only", type=click.Choice(["training", "decoding", "models"]))
@click.option(
    "--keep",
    type=click.Path(resolve_path=True, path_type=Path),
    help="A folder to keep the decoding models in.",
)
def main(data, corpora, sizes, batches, pieces, rounds, only, keep):
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if only in (None, "training"):
            click.echo(f"bfloat16 matrix-multiply peak: {matrix_peak() / 1e9:,.0f} GFLOP/s")
            click.echo("\nTarget tokens a second:")
            row("corpus", "model", "batch", "Forebear", *TRAINING_PEERS, "over the fastest")
            for corpus in corpora:
                for size in sizes:
                    for batch_tokens in batches:
                        time_training(data, corpus, size, batch_tokens, pieces, rounds, scratch)
        if only != "training":
            click.echo(f"\nSentences a second at beam 5 (and BLEU), with a `{sizes[-1]}` model:")
            row("corpus", *DECODERS)
            for corpus in corpora:
                # An untrained model never ends a sentence, so its speed would say nothing.
                out = (keep or scratch) / f"{corpus}-trained"
                if not (out / "best").exists():
                    forebear_train(
                        data,
                        corpus,
                        sizes[-1],
                        out,
                        pieces,
                        max_steps=1000,
                        batch_tokens=4096 if ON_GPU else 1024,
                    )
                if only != "models":
                    time_decoding(data, corpus, out / "best", rounds, scratch)


if __name__ == "__main__":
    main()
