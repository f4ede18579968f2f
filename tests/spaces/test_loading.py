import pytest
import toy

from forebear.spaces.errors import InputError
from forebear.spaces.loading import load_study

HEAD = "source: az\ntarget: en\ndata: {train: t}\nparents: {de: {train: d}, no: {train: n}}\n"


def load(tmp_path, text, *overrides):
    (tmp_path / "study.yaml").write_bytes(text if isinstance(text, bytes) else (HEAD + text).encode())
    return load_study(tmp_path / "study.yaml", overrides)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("recipe:\n  method: tsft\n  temprature: 2", ["line 7", "recipe.temprature", "`temperature`"]),
        ("recipe: {λ: 2}", ["`distill_weight`"]),
        ("recipe: {tau: {float: [1, 2]}}", ["`temperature`"]),
        ("recipe: {lambda: 2}", ["`distill_weight`"]),
        ("recipe: {τ: 2}", ["`temperature`"]),
        ("λ: 2", ["line 5", "`distill_weight`, under `recipe`"]),
        ("learning_rate: 1e-4", ["under `child_training`"]),
        ("recipe: {method: tsfft}", ["recipe.method", "Did you mean `tsft`?"]),
        ("exclude:\n- a\n- {path: b, colums: [1, 2]}", ["line 7", "exclude.1.colums", "`columns`"]),
        ("exclude: {path: b, columns: [0, 1]}", ["line 5", "its number from 1"]),
        ("exclude: 2020", ["should be a path", "quotes"]),
        ("recipe: {temperature: true}", ["recipe.temperature", "should be a number, not true"]),
        ("recipe: {temperature: {floats: [1, 2]}}", ["Did you mean `float`?"]),
        ("seed: 1.5", ["line 5", "integer"]),
        ("serch: {trials: 2}", ["line 5", "`search`"]),
        ("search: {trials: many}", ["search.trials", "'many'"]),
        ("search: {time: soon}", ["search.time", "2h"]),
        ("model: smal", ["`small`"]),
        ("recipe: {method: tsft, freeze_depth: {int: [0, 4]}}", ["freeze_depth", "3 layers"]),
        ("recipe: {method: {choice: [tm, tsft]}, freeze_depth: {int: [0, 4]}}", ["3 layers"]),
        ("recipe: {lineage: [de, dee]}", ["'dee' is no parent", "`de`"]),
        ("recipe: {lineage: {orderings: [de, fr]}}", ["'fr' is no parent"]),
        ("recipe: {temperature: {float: [3, 1]}}", ["backwards"]),
        ("recipe: {ewc_strength: {float: [0, 1], log: true}}", ["above 0"]),
        ("recipe: {temperature: {choice: [1, -1]}}", ["temperature", "-1"]),
        ("recipe: {method: scratch, language_models: source}", ["az text", "monolingual"]),
        ("recipe: tsft_papr", ["`tsft_paper`"]),
        ("child_training: {dropout: 1.5}", ["line 5", "child_training.dropout"]),
        ("compare: {a: {temperature: {float: [1, 2]}}}", ["fixed"]),
        ("seeds: 3", ["search.seeds"]),
        ("seed: 1\nseed: 2", ["line 6", "duplicate"]),
        ("recipe: [", ["not valid"]),
    ],
)
def test_mistakes_are_named_with_their_place_and_cure(tmp_path, text, expected):
    with pytest.raises(InputError) as error:
        load(tmp_path, text)
    assert all(part in str(error.value) for part in ["study.yaml", *expected]), error.value


def test_yaml_is_read_as_people_mean_it(tmp_path):
    study = load(
        tmp_path,
        "recipe: {lineage: [no]}\nchild_training: {learning_rate: 1e-4}\nsearch: {time: 1h30m, trials: 1e2}",
    )
    recipe = study.space.recipe(study.space.fixed)
    assert (recipe.name, recipe.child_training.learning_rate) == ("no · tm", 1e-4)
    assert (study.file.search.time, study.file.search.trials) == (5400, 100)
    assert study.file.data.train == (tmp_path / "t",)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_study_saved_on_windows_is_the_same(tmp_path, encoding):
    assert load(tmp_path, HEAD.replace("\n", "\r\n").encode(encoding)).file == load(tmp_path, "").file


def test_settings_layer_preset_then_file_then_recipe_then_command_line(tmp_path):
    text = "recipe: {preset: tsft_paper, child_training: {dropout: 0.2}}\n"
    text += "child_training: {dropout: 0.1, warmup_steps: 7}"
    study = load(tmp_path, text, "recipe.temperature=3")
    recipe = study.space.recipe(study.space.fixed)
    child = recipe.child_training
    assert (child.learning_rate, child.warmup_steps, child.dropout, recipe.temperature) == (2e-4, 7, 0.2, 3)
    assert study.file.model.width == 512


def test_teachers_are_refused_when_parents_share_the_source(tmp_path):
    parents = {"aunt": {"train": "aunt/train", "source": "en"}}
    path = toy.write_study(tmp_path, source="en", target="kid", parents=parents, recipe={"method": "tsft"})
    with pytest.raises(InputError, match="needs parents that translate into kid"):
        load_study(path)
    searched = load_study(path, ["recipe=auto"]).space.searched.keys()
    assert "replay" in searched and not searched & {"back_translation", "transliterate"}


@pytest.mark.parametrize("recipe", ["auto_guess", "{method: tm}"])
def test_the_default_lineage_starts_from_the_pretrained_parent(tmp_path, recipe):
    study = load(tmp_path, f"recipe: {recipe}", "parents.opus={model: some/model}")
    assert study.space.recipe(study.space.fixed).name == "opus>de+no · tm"
