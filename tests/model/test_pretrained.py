"""Pretrained parents, from Transformers' files to an exported child."""

import re
import shutil
import sys
import warnings

import foreign
import pytest
import torch
import toy

from forebear.cluster.local import LocalBuilder
from forebear.corpus.subwords import END, UNKNOWN
from forebear.model import Translator, products
from forebear.model.export import export
from forebear.model.rows import padded
from forebear.model.saved import Model
from forebear.search import InputError, train
from forebear.stages.plans import Plan
from forebear.trainers.workbench import Workbench

CPU = torch.device("cpu")
FAMILIES = ["marian", "marian-tags", "m2m100", "nllb"]
LINES = [" ".join(toy.lexicon("aunt")[at : at + 4]) + " ﬁ,  ." for at in range(0, 30, 5)]
CORPUS = {"aunt": {"train": "aunt/train", "valid": "aunt/valid"}}


class Lab:
    def __init__(self, family, folder, **parent):
        self.family, self.folder = family, folder
        self.theirs, self.tokeniser, self.tag = foreign.write_model(family, folder / "big")
        toy.write_study(folder)
        with (folder / "kid/train.kid").open("a") as source, (folder / "kid/train.en").open("a") as target:
            print("əşğ ᏣᎳ", file=source)
            print("naïve", file=target)
        parents = CORPUS | {"big": {"model": "big", "source": "tr", **parent}}
        self.study, self.store, data = toy.prepared(folder, parents=parents)
        self.task, self.bench = data.task, Workbench(self.store, device=CPU)

    def build(self, stage):
        LocalBuilder(self.store, "auto", lambda event: None).build([stage])
        return self.bench.model(stage)

    def plan(self, **settings):
        return Plan.of(
            self.task,
            self.study.training | {"lineage": ["big"], "child_training.select_by": "loss"} | settings,
        )


@pytest.fixture(scope="module", params=FAMILIES)
def lab(request, tmp_path_factory):
    return Lab(request.param, tmp_path_factory.mktemp(request.param))


def test_ids_logits_and_greedy_output_are_those_of_transformers(lab):
    ours, tokeniser = lab.build(lab.task.pretrained["big"]), lab.tokeniser
    prefix = ">>eng<< " * (lab.family == "marian-tags")
    inputs = tokeniser([prefix + line for line in LINES], return_tensors="pt", padding=True)
    sources = ours.source.encode(LINES)
    their_id = [tokeniser.convert_tokens_to_ids(piece) for piece in ours.source.pieces]
    for ids, wanted, mask in zip(sources, inputs.input_ids, inputs.attention_mask, strict=True):
        assert [their_id[each] for each in ids] == wanted[mask > 0].tolist()

    shared = [index for index, row in enumerate(their_id) if row != tokeniser.unk_token_id]
    source, target = (
        padded(sources, CPU),
        padded(ours.target.encode([" ".join(toy.lexicon("en")[:3])] * len(LINES)), CPU),
    )
    network = ours.network
    logits = products.linear(
        network.decode(target, network.encode(source), source), network.target_embedding, network.output_bias
    )
    wanted = lab.theirs(**inputs, labels=torch.tensor(their_id)[target.tokens]).logits
    torch.testing.assert_close(
        logits[..., shared], wanted[..., [their_id[at] for at in shared]], atol=1e-4, rtol=1e-4
    )

    allowed = {their_id[index] for index in set(shared) - set(ours.target.never_output)}
    opening = [tokeniser.convert_tokens_to_ids(lab.tag)] if lab.tag else []
    generated = lab.theirs.generate(
        **inputs,
        max_new_tokens=12,
        prefix_allowed_tokens_fn=lambda _, so_far: (
            opening if opening and len(so_far) == 1 else sorted(allowed)
        ),
    )
    found = Translator.load(lab.store.folder(lab.task.pretrained["big"]), beam=1, device="cpu")._search(
        sources
    )
    for ids, wanted in zip(found, generated[:, 1 + len(opening) :].tolist(), strict=True):
        wanted = wanted[: (*wanted, their_id[END]).index(their_id[END])]
        assert [their_id[each] for each in ids][: len(wanted)] == wanted
    assert len({token for ids in found for token in ids}) > 10


def test_the_childs_text_is_never_unknown(lab):
    model = lab.build(lab.plan().model)
    for subwords, line in ((model.source, "əşğ ᏣᎳ 𐍈"), (model.target, "naïve 𐍈")):
        (ids,) = subwords.encode([line])
        assert UNKNOWN not in ids
        assert subwords.decode(ids) == line
    assert {"ə", "Ꮳ", "ï"} <= set(model.source.pieces)
    assert model.network.shape.tied
    assert model.licences == {"big": "cc-by-nc-4.0"}
    if lab.tag:
        parent = lab.build(lab.task.pretrained["big"])
        assert model.source.pieces[model.source.tag] == "__kid__"
        assert torch.equal(*(parent.network.target_embedding[each.source.tag] for each in (model, parent)))


def test_an_output_bias_follows_its_piece_into_another_vocabulary(tmp_path):
    foreign.write_model("marian", tmp_path / "big")
    parents = {"big": {"model": "big"}, "aunt": CORPUS["aunt"] | {"source": "en"}}
    into_kid = {"source": "en", "target": "kid", "parents": parents}
    recipe = {"lineage": ["big"], "vocabulary": "own", "child_training": {"max_steps": 0}}
    _, store, data = toy.prepared(tmp_path, recipe=recipe, **into_kid)
    train(tmp_path / "study.yaml", tmp_path / "out", store=tmp_path / "store")
    parent, child = (
        dict(zip(model.target.pieces, model.network.output_bias.tolist(), strict=True))
        for model in (
            Workbench(store).model(data.task.pretrained["big"]),
            Model.load(tmp_path / "out/best", CPU),
        )
    )
    assert child == {piece: parent.get(piece, 0) for piece in child}
    assert list(child) != list(parent)[: len(child)]
    assert any(child.values())


def run_card(folder, lines, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.delitem(sys.modules, "transliteration", raising=False)
    names = {}
    with warnings.catch_warnings(action="ignore"):
        exec(re.search(r"```python\n(.*)```", (folder / "README.md").read_text(), re.DOTALL)[1], names)
        if "tokeniser" in names:
            names["model"].generation_config.max_length = 16
        return names["translate"](lines)


@pytest.mark.parametrize(
    "settings", [{}, {"vocabulary": "own", "transliterate": True}], ids=["kept", "latin"]
)
@pytest.mark.parametrize("file_format", ["transformers", "ctranslate2"])
def test_an_export_translates_as_we_do_and_names_its_licence(
    lab, file_format, settings, tmp_path, monkeypatch
):
    stage, lines = lab.plan(**settings).model, [*LINES, "мир əş 𐍈"]
    lab.build(stage)
    export(lab.store.folder(stage), file_format, tmp_path / "out")
    assert 'license: "cc-by-nc-4.0"' in (tmp_path / "out/README.md").read_text()
    ours = Translator.load(lab.store.folder(stage), beam=1, device="cpu").translate(lines)
    # These models may not end a sentence, and the tools cut them off at different lengths.
    for theirs, wanted in zip(run_card(tmp_path / "out", lines, monkeypatch), ours, strict=True):
        shorter = min(len(theirs.strip()), len(wanted))
        assert shorter and theirs.strip()[:shorter] == wanted[:shorter]


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "tl"},
        {"method": "consist", "subword_dropout": 0.1},
        {"method": "tsft", "ewc_strength": 1, "vocabulary": "own", "new_rows": "composed"},
        {"lineage": ["big", "aunt"], "replay": 0.5, "back_translation": True, "back_translation_lines": 20},
        {"method": "consist", "lineage": ["big", "aunt"], "teacher": ["big"]},
        {
            "lineage": ["aunt"],
            "back_translation": True,
            "back_translation_lines": 20,
            "reverse_lineage": ["big"],
        },
    ],
    ids=str,
)
@pytest.mark.parametrize("lab", ["nllb"], indirect=True)
def test_it_serves_every_method_as_a_parent_teacher_or_reverse_model(lab, settings):
    stage = lab.plan(**settings).model
    assert lab.build(stage).licences == {"big": "cc-by-nc-4.0"}
    curve = lab.store.facts(stage)["curve"]
    assert curve[-1]["loss"] < curve[0]["loss"]


@pytest.mark.parametrize("lab", ["marian"], indirect=True)
def test_a_one_way_model_teaches_only_with_a_reverse_one(lab, tmp_path):
    with pytest.raises(InputError, match="name one under `reverse`"):
        lab.plan(method="tsft")
    both = Lab("marian", tmp_path, reverse="big", licence="mine")
    assert both.build(both.plan(method="tsft").model).licences == {"big": "mine"}


@pytest.mark.parametrize(
    ("language", "tag"),
    [
        ("az", "azj_Latn"),
        ("lug", "lug_Latn"),
        ("ug", "uig_Arab"),
        ("zh-TW", "zho_Hant"),
        ("bzd", None),
        ("gsw", None),
    ],
)
@pytest.mark.parametrize("lab", ["nllb"], indirect=True)
def test_language_codes_find_their_tags(lab, language, tag):
    from forebear.corpus.foreign import ForeignTokeniser

    assert ForeignTokeniser.load(lab.folder / "big").tag_of(language) == tag


@pytest.mark.parametrize("lab", ["m2m100"], indirect=True)
def test_the_hub_gives_weights_only_when_they_are_needed(lab, tmp_path, monkeypatch):
    snapshot = tmp_path / "commit"

    def download(name, revision, allow_patterns):
        assert name == "maker/model"
        snapshot.mkdir(exist_ok=True)
        for file in (file for pattern in allow_patterns for file in (lab.folder / "big").glob(pattern)):
            shutil.copy(file, snapshot)
        return snapshot

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    changes = {"parents": {"big": {"model": "maker/model"}}, "recipe": {"lineage": ["big"]}}
    toy.prepared(tmp_path, **changes)
    assert not any(snapshot.glob("*.safetensors"))
    result = train(toy.write_study(tmp_path, **changes), tmp_path / "out")
    assert result["best"]["licences"] == {"maker/model": "cc-by-nc-4.0"}


def test_one_of_our_own_models_is_compared_with_a_home_trained_parent(learnt, tmp_path):
    parents = CORPUS | {"old": {"model": str(learnt[0] / "out/best")}}
    compare = {name: {"lineage": [name]} for name in parents}
    result = train(toy.write_study(tmp_path, parents=parents, recipe=None, compare=compare), tmp_path / "out")
    home_trained, pretrained = (row["test"]["bleu"] for row in result["recipes"])
    assert pretrained > home_trained + 30


@pytest.mark.parametrize(
    ("parent", "lineage", "message"),
    [
        ({"model": "./nowhere"}, ["big"], "nowhere is no model"),
        ({"model": "kid", "train": "kid/train"}, ["big"], "either a corpus"),
        ({"model": "kid"}, ["aunt", "big"], "must be the first round"),
    ],
)
def test_mistakes_are_named(tmp_path, parent, lineage, message):
    with pytest.raises(InputError, match=message):
        train(
            toy.write_study(tmp_path, parents=CORPUS | {"big": parent}, recipe={"lineage": lineage}),
            tmp_path / "out",
        )
