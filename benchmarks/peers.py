"""One timing of one peer, in a process of its own. Takes a job as JSON and prints a rate.

The peers get the sentences and the vocabularies that Forebear used, already tokenised for training.
"""

import json
import random
import sys
import tempfile
import time
from pathlib import Path

import sentencepiece
import torch

from forebear.corpus.lines import read_lines
from forebear.corpus.subwords import END, PAD
from forebear.model.hardware import best_device, decoding_dtype
from forebear.model.rows import by_length

# This also turns off cuDNN's attention, which would stall the peers as it does us.
DEVICE = best_device().type
WARM_UP_STEPS = 15


def clock():
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def subwords(job, side):
    return sentencepiece.SentencePieceProcessor(f"{job['model']}/{side}.model")


def shape_of(job):
    return json.loads(Path(job["model"], "model.json").read_text())["architecture"]


def transformers_training(job):
    """Batches are sorted by length, so there is next to no padding, and are made before the clock starts."""
    from transformers import MarianConfig, MarianMTModel

    shape = shape_of(job)
    sources, targets = (
        subwords(job, side).encode(list(read_lines(Path(job[side]))), add_eos=True)
        for side in ("source", "target")
    )
    order = sorted(range(len(sources)), key=lambda at: len(sources[at]))
    groups = [
        [order[at] for at in group]
        for group in by_length([len(targets[at]) for at in order], job["batch_tokens"])
    ]
    random.Random(0).shuffle(groups)

    def padded(sentences, group, filler):
        rows = [torch.tensor(sentences[at]) for at in group]
        return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=filler).to(DEVICE)

    groups = (groups * job["steps"])[: WARM_UP_STEPS + job["steps"]]
    batches = [(padded(sources, group, PAD), padded(targets, group, -100)) for group in groups]
    sizes = {
        f"{stack}_{name}": value
        for stack in ("encoder", "decoder")
        for name, value in {
            "layers": shape[f"{stack}_layers"],
            "attention_heads": shape["heads"],
            "ffn_dim": shape["feed_forward"],
        }.items()
    }
    config = MarianConfig(
        vocab_size=shape["source_pieces"],
        decoder_vocab_size=shape["target_pieces"],
        share_encoder_decoder_embeddings=False,
        d_model=shape["width"],
        activation_function="relu",
        dropout=job["dropout"],
        pad_token_id=PAD,
        decoder_start_token_id=END,
        attn_implementation=job["attention"],
        use_cache=False,
        **sizes,
    )
    model = MarianMTModel(config).to(DEVICE).train()
    optimiser = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
    for step, (source, labels) in enumerate(batches):
        if step == WARM_UP_STEPS:
            started = clock()
        with torch.autocast(DEVICE, torch.bfloat16):
            loss = model(input_ids=source, attention_mask=source != PAD, labels=labels).loss
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    seconds = clock() - started
    return sum(int((labels >= 0).sum()) for _, labels in batches[WARM_UP_STEPS:]) / seconds


def eole_training(job):
    from eole import train_single, trainer
    from eole.config.run import TrainConfig

    shape, marks, tokens = shape_of(job), [], []
    train_step = trainer.Trainer._train_step

    def timed_step(self, batches, normalization, *arguments, **options):
        train_step(self, batches, normalization, *arguments, **options)
        marks.append(clock())
        tokens.append(int(normalization))

    trainer.Trainer._train_step = timed_step
    with tempfile.TemporaryDirectory() as folder:
        for side in ("source", "target"):
            pieces = subwords(job, side)
            lines = pieces.encode(list(read_lines(Path(job[side]))), out_type=str)
            Path(folder, side).write_text("".join(" ".join(line) + "\n" for line in lines))
            Path(folder, f"{side}.vocab").write_text(
                "".join(f"{pieces.id_to_piece(i)}\t1\n" for i in range(4, len(pieces)))
            )
        on_gpu = DEVICE == "cuda"
        config = TrainConfig(
            data={"corpus": {"path_src": f"{folder}/source", "path_tgt": f"{folder}/target"}},
            src_vocab=f"{folder}/source.vocab",
            tgt_vocab=f"{folder}/target.vocab",
            report_every=10**6,
            model={
                "architecture": "transformer",
                "layers": shape["encoder_layers"],
                "hidden_size": shape["width"],
                "heads": shape["heads"],
                "transformer_ff": shape["feed_forward"],
                "share_decoder_embeddings": True,
                "embeddings": {
                    "word_vec_size": shape["width"],
                    "position_encoding_type": "SinusoidalInterleaved",
                },
            },
            training={
                "model_path": f"{folder}/model",
                "train_steps": WARM_UP_STEPS + job["steps"],
                "batch_type": "tokens",
                "batch_size": job["batch_tokens"],
                "normalization": "tokens",
                "bucket_size": 32768,
                "num_workers": 2 if on_gpu else 0,
                "optim": "adam",
                "learning_rate": 1e-4,
                "max_grad_norm": 0,
                "log_attention_entropy": False,
                "dropout": [job["dropout"]],
                "attention_dropout": [0.0],
                "compute_dtype": "bf16",
                "use_amp": job["autocast"],
                "self_attn_backend": "pytorch",
                "torch_compile": on_gpu,
                "gpu_ranks": [0] if on_gpu else [],
            },
        )
        train_single.main(config, 0 if on_gpu else -1)
    return sum(tokens[WARM_UP_STEPS:]) / (marks[-1] - marks[WARM_UP_STEPS - 1])


def timed_translation(translate, job):
    """Sentences a second, from text to text, with the model loaded and warm."""
    lines = list(read_lines(Path(job["source"])))
    translate(lines[:100])
    started = clock()
    output = translate(lines)
    seconds = clock() - started
    Path(job["output"]).write_text("".join(f"{line}\n" for line in output))
    return len(lines) / seconds


def forebear_decoding(job):
    from forebear.model import Translator

    return timed_translation(Translator.load(job["model"], beam=5).translate, job)


def ctranslate2_decoding(job):
    import ctranslate2

    threads = {"inter_threads": torch.get_num_threads(), "intra_threads": 1} if DEVICE == "cpu" else {}
    translator = ctranslate2.Translator(job["exported"], DEVICE, compute_type=job["precision"], **threads)
    source, target = subwords(job, "source"), subwords(job, "target")

    def translate(lines):
        pieces = source.encode(lines, out_type=str)
        longest = 2 * max(map(len, pieces)) + 10
        results = translator.translate_batch(
            pieces, beam_size=5, max_batch_size=job["batch"], max_decoding_length=longest
        )
        return target.decode([result.hypotheses[0] for result in results])

    return timed_translation(translate, job)


def transformers_decoding(job):
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    model = AutoModelForSeq2SeqLM.from_pretrained(
        job["exported"], dtype=decoding_dtype(torch.device(DEVICE))
    ).to(DEVICE)
    tokeniser = AutoTokenizer.from_pretrained(job["exported"])

    def translate(lines):
        order, found = sorted(range(len(lines)), key=lambda at: len(lines[at])), {}
        for start in range(0, len(lines), job["batch"]):
            batch = order[start : start + job["batch"]]
            inputs = tokeniser([lines[at] for at in batch], return_tensors="pt", padding=True).to(DEVICE)
            ids = model.generate(
                **inputs, num_beams=5, early_stopping=True, max_length=2 * inputs.input_ids.shape[1] + 10
            )
            found |= zip(batch, tokeniser.batch_decode(ids, skip_special_tokens=True), strict=True)
        return [found[at] for at in range(len(lines))]

    return timed_translation(translate, job)


if __name__ == "__main__":
    job = json.loads(sys.argv[1])
    print(globals()[job["peer"]](job))
