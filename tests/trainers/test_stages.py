"""Whole stages, from a recipe to the weights in the store."""

from dataclasses import replace

import numpy as np
import pytest
import reference
import torch
import toy
from reference import Reference
from safetensors.torch import load_file

from forebear.cluster.local import LocalBuilder
from forebear.corpus.subwords import BEGIN
from forebear.model import Translator
from forebear.spaces.errors import InputError
from forebear.stages.events import CancelledError, StageError
from forebear.stages.plans import Plan
from forebear.trainers import checkpoints, training, validation
from forebear.trainers.sentences import Sentences
from forebear.trainers.start import starting_model, stiffness
from forebear.trainers.validation import Validation
from forebear.trainers.workbench import Workbench

PARENT = {"max_steps": 10, "batch_tokens": 256, "valid_every": 10}
CHILD = {"max_steps": 20, "batch_tokens": 128, "valid_every": 20, "select_by": "loss"}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stages")
    study, store, data = toy.prepared(folder, child_training=CHILD, monolingual={"kid": "aunt/train.aunt"})

    def build(**settings):
        plan = Plan.of(data.task, study.training | {"lineage": ["aunt"]} | settings)
        LocalBuilder(store, "auto", lambda event: None).build([plan.goal])
        return plan

    return build, Workbench(store, device=torch.device("cpu"))


def weights(bench, stage):
    return bench.model(stage).network.state_dict()


def test_a_model_learns_a_toy_pair_and_a_child_gains_from_a_related_parent(learnt):
    folder, result = learnt
    parent = next(
        path.parent
        for path in (folder / "out/store").glob("*/manifest.json")
        if '"parent aunt"' in path.read_text()
    )
    sources, references = (
        (folder / "aunt" / f"valid.{side}").read_text().splitlines() for side in ("aunt", "en")
    )
    assert sum(map(str.__eq__, Translator.load(parent).translate(sources), references)) >= 16
    scratch, related = (row["test_mean"]["bleu"] for row in result["recipes"])
    assert related > scratch + 30


@pytest.mark.parametrize("freeze_embeddings", [False, True])
def test_frozen_weights_stay_bit_identical_with_tied_embeddings_and_weight_decay(lab, freeze_embeddings):
    build, bench = lab
    settings = {
        "method": "tsft",
        "step2": False,
        "freeze_depth": 1,
        "tied_embeddings": True,
        "vocabulary": "keep",
    }
    blocks = {"child_training.weight_decay": 0.5, "parent_training.max_steps": 60}
    step1 = build(**settings, **blocks, freeze_embeddings=freeze_embeddings).model
    before = weights(bench, step1.start.models[0])
    assert "source_embedding" not in before
    after = last_weights(step1, bench)
    frozen = {name for name in before if name.startswith("decoder.layers.1.")} | (
        {"target_embedding"} if freeze_embeddings else set()
    )
    assert {name for name in before if torch.equal(before[name], after[name])} == frozen


def last_weights(stage, bench):
    """Not the best checkpoint, which may be step 0's and so prove nothing."""
    losses = iter(range(100, 0, -1))
    with pytest.MonkeyPatch.context() as patch, bench.store.draft() as draft:
        patch.setattr(training.Validation, "__call__", lambda self, network: {"loss": next(losses)})
        training.train(stage, bench, draft)
        return load_file(draft / "weights.safetensors")


def test_the_fisher_is_the_mean_of_each_sentences_squared_gradient(lab):
    build, bench = lab
    (anchor,) = build(ewc_strength=3).model.terms[1:]
    parent, (valid,) = bench.model(anchor.model), anchor.fisher.valid
    plain = Reference(parent.network)
    sources, targets = (
        parent.subwords(side).encode(list(bench.store.lines(valid.side(side))))
        for side in ("source", "target")
    )
    gradients = [
        plain.gradient(reference.cross_entropy(plain.logits(source, target), target, 0))
        for source, target in zip(sources, targets, strict=True)
    ]
    for name, found in load_file(bench.store.folder(anchor.fisher) / "fisher.safetensors").items():
        wanted = torch.stack([gradient[name] ** 2 for gradient in gradients]).mean(0)
        assert (found - wanted).norm() <= 1e-4 * wanted.norm(), name


def test_fisher_rows_follow_their_piece_and_new_rows_are_free(lab):
    build, bench = lab
    stage = build(ewc_strength=3).model
    child, parent = starting_model(stage, bench), bench.model(stage.start.models[0])
    rows = stiffness(stage, child, bench)["source_embedding"]
    fisher = load_file(bench.store.folder(stage.terms[1].fisher) / "fisher.safetensors")["source_embedding"]
    shared, new = (f"▁{toy.lexicon('kid')[index]}" for index in (0, -1))
    assert torch.equal(
        rows[child.source.pieces.index(shared)], 3 * fisher[parent.source.pieces.index(shared)]
    )
    assert not rows[child.source.pieces.index(new)].any()


def test_ewc_holds_the_child_near_its_start(lab):
    build, bench = lab

    def drift(**settings):
        stage = build(**settings).model
        before, after = weights(bench, stage.start.models[0]), weights(bench, stage)
        return sum(float((after[name] - before[name]).square().sum()) for name in before if "layers" in name)

    assert drift(ewc_strength=1e5) < drift(ewc_strength=0) / 4


def test_shallow_language_models_start_and_hold_only_their_own_layers(lab):
    build, bench = lab
    settings = {"language_models": "both", "language_model_depth": 1, "regulariser": "l2"}
    stage = build(method="scratch", **settings, encoder_strength=2, decoder_strength=5).model
    model = starting_model(stage, bench)
    held = stiffness(stage, model, bench)
    source_model, target_model = (weights(bench, each) for each in stage.start.models)
    source_model["source_embedding"] = source_model.pop("target_embedding")
    for name, weight in model.network.state_dict().items():
        donor, strength = (source_model, 2) if name.startswith(("encoder", "source")) else (target_model, 5)
        inherited = "cross" not in name and "layers.1" not in name
        assert (name in donor and torch.equal(weight, donor[name])) == inherited, name
        assert (held[name] == strength * inherited).all(), name


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "tl"},
        {"method": "consist", "teacher_dropout": True, "replay": 0.5, "back_translation": True},
        {"method": "tsft", "lineage": [["aunt", "far", "child"]], "divergence": "kl", "ewc_strength": 1},
        {
            "lineage": [
                "aunt",
                {"parent": "far", "transliterate": True},
                {"parent": "aunt", "max_pairs": 99},
            ],
            "round_ewc_strength": 1,
        },
        {
            "lineage": ["far", "aunt"],
            "round_vocabulary": "keep",
            "vocabulary": "parent_like",
            "new_rows": "composed",
        },
        {"tied_embeddings": True, "child_training.max_steps": None, "child_training.max_epochs": 4},
        {"method": "scratch", "language_models": "both", "regulariser": "language_model"},
        {"method": "scratch", "language_models": "source", "ewc_strength": 0.1},
        {"method": "scratch", "back_translation": True, "tied_embeddings": True},
        {
            "lineage": ["far", "aunt"],
            "round_replay": 0.3,
            "inherit": "all",
            "replay": 0.5,
            "method": "consist",
        },
        {"method": "consist", "teacher": ["far"], "subword_dropout": 0.2, "self_consistency": 1},
        {
            "back_translation": True,
            "back_translation_rounds": 2,
            "reverse_replay": 0.5,
            "back_translation_lines": 50,
        },
    ],
    ids=str,
)
def test_methods_combine_and_learn(lab, settings):
    build, bench = lab
    curve = bench.store.facts(build(**settings).model)["curve"]
    assert curve[-1]["loss"] < curve[0]["loss"]


def test_embeddings_come_from_every_round_if_asked(lab):
    build, bench = lab

    def row_is_inherited(inherit):
        stage = build(lineage=["aunt", "far"], inherit=inherit).model
        child, first = starting_model(stage, bench), bench.model(stage.start.models[-1].start.models[0])
        word = f"▁{toy.lexicon('kid')[0]}"
        return torch.equal(
            *(each.network.table("source")[each.source.pieces.index(word)] for each in (child, first))
        )

    assert (row_is_inherited("all"), row_is_inherited("last")) == (True, False)


def test_sampled_subwords_spell_the_same_pairs_and_synthetic_ones_are_marked(lab):
    build, bench = lab
    stage = build(
        subword_dropout=0.3, back_translation=True, back_translation_mark=True, back_translation_lines=50
    ).model
    subwords = bench.subwords(stage.source_vocabulary)

    def ids(encoded):
        sentences = Sentences.open(bench.store.folder(encoded))
        return [each.tolist() for each in np.split(sentences.ids, sentences.starts[1:-1])]

    plain, sampled, synthetic = stage.mixture
    assert list(map(subwords.decode, ids(sampled.source))) == 16 * list(
        map(subwords.decode, ids(plain.source))
    )
    assert ids(sampled.target) == 16 * ids(plain.target)
    assert len(set(map(tuple, ids(sampled.source)))) > 8 * len(ids(plain.source))
    assert [{each[0] == BEGIN for each in ids(part.source)} for part in stage.mixture] == [
        {False},
        {False},
        {True},
    ]
    assert synthetic.share == plain.share + sampled.share


def test_a_second_round_of_back_translation_learns_from_the_first_rounds_child(lab):
    build, _ = lab
    settings = {"back_translation": True, "back_translation_lines": 50, "reverse_replay": 0.5}
    first, second = (build(**settings, back_translation_rounds=rounds).model for rounds in (1, 2))
    (reverse,) = second.mixture[1].source.text.models
    assert reverse.mixture[1].source.text.models == (first,)
    assert [part.source.marked for part in reverse.mixture] == [False, False, True]


def test_an_average_has_the_mean_of_its_recipes_weights(lab):
    build, bench = lab
    other = {"lineage": ["aunt"], "replay": 0.5, "parent_training": PARENT, "child_training": CHILD}
    stage = build(average_with=[other]).model
    first, second = (weights(bench, each) for each in stage.start.models)
    assert not torch.equal(first["target_embedding"], second["target_embedding"])
    torch.testing.assert_close(
        dict(weights(bench, stage)), {name: (first[name] + second[name]) / 2 for name in first}
    )
    with pytest.raises(InputError, match="must share their parent"):
        build(average_with=[other | {"lineage": ["far"]}])


def test_a_transliterating_model_takes_the_original_script(lab):
    build, bench = lab
    translator = Translator.load(bench.store.folder(build(transliterate=True).model))
    assert translator._spans(["мир"]) == translator._spans(["mir"])


@pytest.mark.parametrize("damaged", [False, True])
def test_a_stopped_training_resumes_to_the_same_weights(lab, monkeypatch, damaged):
    build, bench = lab
    monkeypatch.setattr(checkpoints, "_SECONDS_BETWEEN", 0)
    stage = build(
        ewc_strength=1, **{"child_training.valid_every": 5, "child_training.average_checkpoints": 2}
    ).model
    reported = []

    def stop_at_15(progress):
        if progress.done == 15:
            raise CancelledError

    with bench.store.draft() as draft:
        with pytest.raises(CancelledError):
            training.train(stage, replace(bench, report=stop_at_15), draft)
        (saved,) = (bench.store.root / "checkpoints").iterdir()
        saved.write_bytes(saved.read_bytes()[:-4] + b"oops" if damaged else saved.read_bytes())
        facts = training.train(stage, replace(bench, report=reported.append), draft)
        torch.testing.assert_close(
            load_file(draft / "weights.safetensors"), dict(weights(bench, stage)), rtol=0, atol=0
        )
    assert reported[0].done == (0 if damaged else 15)
    assert facts["curve"] == bench.store.facts(stage)["curve"]
    assert not saved.exists()


def test_a_diverged_training_is_the_recipes_fault_and_publishes_nothing(lab):
    build, bench = lab
    build()
    before = set(bench.store.root.iterdir())
    with pytest.raises(StageError, match="finite") as error:
        build(**{"child_training.learning_rate": 1e30})
    assert error.value.recipe_at_fault
    assert set(bench.store.root.iterdir()) == before


def test_a_start_that_trials_share_is_validated_once(lab, monkeypatch):
    (build, bench), scored, score = lab, [], Validation._scores
    monkeypatch.setattr(Validation, "_scores", lambda *given: scored.append(1) or score(*given))

    def curve(**settings):
        scored.clear()
        return bench.store.facts(build(**settings).model)["curve"], len(scored)

    validation._scores_so_far.cache_clear()
    first, _ = curve(ewc_strength=0.123)
    second, validations = curve(ewc_strength=45.6)
    assert (second[0], validations) == (first[0], 1)
    assert second[1]["loss"] != first[1]["loss"]
    other_start, validations = curve(ewc_strength=45.6, method="tl")
    assert validations == 2
    assert other_start[0]["loss"] != first[0]["loss"]
