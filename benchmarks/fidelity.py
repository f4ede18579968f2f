"""Does the fast path reach the BLEU of plain training? Trains az-en from scratch both ways, over seeds.

The plain way is Transformers' M2M100 in float32, on padded batches, with PyTorch's own dropout, loss and
AdamW. It starts from the same weights, and takes as many steps of as many real tokens.
"""

import random
import tempfile
from dataclasses import replace
from itertools import chain, count, islice
from pathlib import Path
from statistics import fmean, stdev

import click
import torch
from transformers import AutoModelForSeq2SeqLM

from forebear.corpus.moses import find_sides, read_pairs
from forebear.corpus.subwords import PAD
from forebear.model import Translator
from forebear.model.export import export
from forebear.model.hugging_face import layer_names
from forebear.model.rows import padded
from forebear.model.transformer import Transformer
from forebear.scoring.metrics import Scorer
from forebear.search import load_study, train
from forebear.stages.kinds import Schedule
from forebear.trainers.loop import learning_rate

STUDY = Path(__file__).with_name("studies") / "az.yaml"
SCHEDULE = Schedule(max_steps=600, batch_tokens=512, learning_rate=4e-3, dropout=0.2, select_by="loss")


def with_forebear(out, seed, steps):
    training = {name: getattr(SCHEDULE, name) for name in ("batch_tokens", "learning_rate", "dropout")}
    training |= {"max_steps": steps, "valid_every": SCHEDULE.max_steps}
    overrides = ["compare=null", "recipe={method: scratch}", "seeds=1", f"child_seed={seed}", "tracking=none"]
    return train(load_study(STUDY, [*overrides, f"child_training={training}"]), out)


def plainly(start, seed, folder):
    export(start, "transformers", folder)
    translator = Translator.load(start)
    ours, shape = translator.models[0], translator.models[0].network.shape
    model = AutoModelForSeq2SeqLM.from_pretrained(
        folder, dropout=SCHEDULE.dropout, attention_dropout=0.0
    ).train()
    model.lm_head.weight = model.model.decoder.embed_tokens.weight
    optimiser = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.98), weight_decay=0)
    pairs = [
        (ours.source.encode([pair.source])[0], ours.target.encode([pair.target])[0])
        for pair in split("train")
    ]
    per_batch = round(SCHEDULE.batch_tokens / fmean(len(target) for _, target in pairs))
    draw = random.Random(seed)
    stream = chain.from_iterable(draw.sample(pairs, len(pairs)) for _ in count())
    torch.manual_seed(seed)
    for step in range(1, SCHEDULE.max_steps + 1):
        source, target = (padded(side, model.device) for side in zip(*islice(stream, per_batch), strict=True))
        logits = model(source.tokens, source.segments, decoder_input_ids=target.previous).logits
        logits = logits[target.tokens != PAD][:, : shape.target_pieces]
        torch.nn.functional.cross_entropy(
            logits, target.tokens[target.tokens != PAD], label_smoothing=0.1
        ).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), SCHEDULE.clip_norm)
        optimiser.param_groups[0]["lr"] = learning_rate(SCHEDULE, step, SCHEDULE.max_steps)
        optimiser.step()
        optimiser.zero_grad()

    state = model.state_dict()
    weights = {name: torch.cat([state[part] for part in parts]) for name, parts in layer_names(shape)}
    weights["source_embedding"] = state["model.encoder.embed_tokens.weight"][: shape.source_pieces]
    weights["target_embedding"] = state["lm_head.weight"][: shape.target_pieces]
    trained = Translator(
        [replace(ours, network=Transformer.from_weights(shape, weights))], translator.decoding
    )
    sources, references, *_ = zip(*split("test"), strict=True)
    return Scorer(references, "en")(trained.translate(sources))["bleu"].value


def split(name):
    return list(read_pairs(*find_sides(STUDY.parents[1] / "data/tatoeba/az-en" / name, "az", "en")))


@click.command(help=__doc__)
@click.option("--seeds", default=3)
def main(seeds):
    scores = {"Forebear": [], "plain": []}
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out")
        for seed in range(1, seeds + 1):
            scores["Forebear"].append(with_forebear(out, seed, SCHEDULE.max_steps)["best"]["test"]["bleu"])
            with_forebear(out, seed, 0)
            scores["plain"].append(plainly(out / "best", seed, Path(folder, str(seed))))
    for way, each in scores.items():
        click.echo(f"{way}: test BLEU {fmean(each):.1f} ± {stdev(each):.1f}")


if __name__ == "__main__":
    main()
