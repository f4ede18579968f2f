"""Fine-tunes a model of NLLB-600M's shape, with random weights, in a GPU's first 15 GiB."""

import json
import string
import tempfile
from itertools import product
from pathlib import Path

import click
import torch
import transformers

from forebear.search import train

PIECES, GIB = 256_206, 2**30


def write_model(folder):
    """Letters join in twos and then in fours, which makes sentences about as long as NLLB's pieces do."""
    letters = ["▁", *string.ascii_lowercase]
    twos = [(first, second) for first, second in product(letters, letters[1:])]
    joined = ["".join(pair) for pair in twos]
    merges = (twos + list(product(joined, [each for each in joined if "▁" not in each])))[: PIECES - 400]
    pieces = ["<s>", "<pad>", "</s>", "<unk>", *letters, *map("".join, merges)]
    transformers.NllbTokenizer({piece: at for at, piece in enumerate(pieces)}, merges).save_pretrained(folder)
    config = transformers.M2M100Config(vocab_size=PIECES, d_model=1024, encoder_layers=12, decoder_layers=12)
    with torch.device("cuda"):
        model = transformers.M2M100ForConditionalGeneration(config)
    model.save_pretrained(folder)
    return model.num_parameters()


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, resolve_path=True, path_type=Path))
def main(data):
    study = {
        "source": "az",
        "target": "en",
        "data": {split: str(data / "tatoeba/az-en" / split) for split in ("train", "valid", "test")},
        "parents": {"nllb": {"model": "nllb"}},
        "recipe": {"lineage": ["nllb"], "child_training": {"max_steps": 300, "valid_every": 150}},
        "decoding": {"beam": 1},
        "tracking": "none",
    }
    with tempfile.TemporaryDirectory() as folder:
        weights = write_model(Path(folder, "nllb"))
        Path(folder, "study.yaml").write_text(json.dumps(study))
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        torch.cuda.set_per_process_memory_fraction(15 * GIB / torch.cuda.get_device_properties().total_memory)
        result = train(Path(folder, "study.yaml"), Path(folder, "out"))
    losses = [round(point["loss"], 2) for point in result["best"]["curve"]]
    rate = result["stages"]["target_tokens"] / result["stages"]["step_seconds"]
    click.echo(f"{weights / 1e6:.0f}M weights, validation loss {losses}, {rate:,.0f} target tokens a second")
    click.echo(f"At most {torch.cuda.max_memory_allocated() / GIB:.1f} GiB were in use.")


if __name__ == "__main__":
    main()
