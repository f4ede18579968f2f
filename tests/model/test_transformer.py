import pytest
import torch
import toy
import transformers
from packed import batch_of

from forebear.corpus.subwords import END, PAD
from forebear.model import kernels, products
from forebear.model.hugging_face import layer_names
from forebear.model.rows import padded
from forebear.model.transformer import Rows, Transformer

CPU = torch.device("cpu")
MARIAN = {"pre_norm": False, "activation": "silu", "sinusoids": "marian", "output_bias": True}


def test_packed_sentences_cannot_see_each_other():
    network, sources, targets = toy.network(), toy.sentences(3, 1), toy.sentences(3, 2)

    def states(sources, targets):
        columns = batch_of({"source": sources, "target": targets}, per_row=[3]).columns
        source, target = (Rows(*torch.from_numpy(columns[name])) for name in ("source", "target"))
        decoded = network.decode(target, network.encode(source), source)
        return [decoded[target.segments == number] for number in (1, 2, 3)]

    before = states(sources, targets)
    after = states(
        *(
            [[7] * (len(each) - 1) + [END] if at != 1 else each for at, each in enumerate(side)]
            for side in (sources, targets)
        )
    )
    assert [torch.equal(old, new) for old, new in zip(before, after, strict=True)] == [False, True, False]


@pytest.mark.parametrize(("family", "layout"), [("M2M100", {}), ("Marian", MARIAN)])
def test_it_holds_the_weights_of_transformers_models(family, layout):
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 32}
    config = getattr(transformers, f"{family}Config")(
        **{f"{stack}_{name}": size for stack in ("encoder", "decoder") for name, size in sizes.items()},
        vocab_size=64,
        d_model=16,
        pad_token_id=PAD,
        decoder_start_token_id=END,
        init_std=0.3,
        activation_function=layout.get("activation", "relu"),
        scale_embedding=True,
    )
    theirs = transformers.AutoModelForSeq2SeqLM.from_config(config).eval().requires_grad_(False)
    state, shape = theirs.state_dict(), toy.network(source_pieces=64, tied=True, **layout).shape
    weights = {ours: torch.cat([state[name] for name in names]) for ours, names in layer_names(shape)}
    weights["target_embedding"] = state["model.shared.weight"]
    if shape.output_bias:
        weights["output_bias"] = theirs.final_logits_bias.normal_()[0]
    ours = Transformer.from_weights(shape, weights)

    source, target = padded(toy.sentences(4, 1), CPU), padded(toy.sentences(4, 2), CPU)
    states = ours.decode(target, ours.encode(source), source)
    logits = products.linear(states, ours.target_embedding, ours.output_bias)
    wanted = theirs(source.tokens, source.segments, decoder_input_ids=target.previous).logits
    torch.testing.assert_close(logits[target.segments > 0], wanted[target.segments > 0], atol=1e-4, rtol=1e-4)


def test_dropout_has_the_right_rate_and_fresh_masks_that_follow_the_seed():
    def masks(seed):
        kernels.seed_dropout(seed, CPU)
        return [kernels.dropout(torch.ones(300, 300), 0.25) for _ in range(2)]

    first, second = masks(1)
    assert float((first == 0).float().mean()) == pytest.approx(0.25, abs=0.01)
    assert float(first.mean()) == pytest.approx(1, abs=0.01)
    assert float(((first == 0) & (second == 0)).float().mean()) == pytest.approx(0.25**2, abs=0.005)
    assert torch.equal(masks(1)[0], first)
    assert not torch.equal(masks(2)[0], first)
