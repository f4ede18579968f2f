import json
import shutil
import subprocess
import sys

import pytest
import toy
from filelock import FileLock

from forebear.scoring import bertscore
from forebear.search import InputError, load_study, train

TSFT = {"method": "tsft", "lineage": ["far", "aunt"], "ewc_strength": 1}


def test_another_lambda_trains_one_stage_and_a_repeat_none(tmp_path):
    study = toy.write_study(tmp_path, recipe=TSFT)
    runs = [
        train(load_study(study, [f"recipe.distill_weight={weight}"]), tmp_path / "out")
        for weight in (4, 2, 2)
    ]
    assert [(run["stages"]["trained"], run["stages"]["reused"]) for run in runs] == [(5, 0), (1, 4), (0, 5)]
    assert runs[1]["stages"]["target_tokens"] > 0 == runs[2]["stages"]["target_tokens"]
    assert len(list((tmp_path / "out" / "trials").iterdir())) == 2


def test_the_winners_study_file_reproduces_it_from_an_empty_store(learnt, tmp_path):
    folder, result = learnt
    again = train(folder / "out" / "best.yaml", tmp_path)
    assert again["best"]["test"] == result["best"]["test"]
    assert (tmp_path / "best/weights.safetensors").read_bytes() == (
        folder / "out/best/weights.safetensors"
    ).read_bytes()


def test_a_comparison_has_means_spreads_significance_and_ensembles(learnt):
    folder, result = learnt
    scratch, related = result["recipes"]
    assert json.loads((folder / "out" / "result.json").read_text())["verdict"] == result["verdict"]
    assert result["verdict"].startswith("related wins, and beats")
    assert scratch["seeds"] == [1, 2]
    assert scratch["test_spread"]["chrf"] > 0
    assert scratch["p_value"] < 0.01
    assert scratch["p_value_over_seeds"] < 0.2
    assert related["ensemble"]["bleu"] > 30


def test_the_test_set_has_no_say_in_the_winner(learnt, tmp_path):
    folder, before = shutil.copytree(learnt[0], tmp_path / "copy"), learnt[1]
    # The same sentences, so the same cleaning, but no longer translations of each other.
    references = folder / "kid" / "test.en"
    references.write_text("".join(reversed(references.read_text().splitlines(keepends=True))))
    after = train(folder / "study.yaml", folder / "out")
    assert (after["best"]["name"], after["stages"]["trained"]) == (before["best"]["name"], 0)
    assert after["best"]["child_seed"] == before["best"]["child_seed"]
    assert after["best"]["test"]["bleu"] < 10 < before["best"]["test"]["bleu"]


def test_a_diverged_recipe_is_recorded_and_cannot_win(tmp_path):
    compare = {"wild": {"child_training": {"learning_rate": 1e30}}, "calm": {}}
    result = train(toy.write_study(tmp_path, recipe=None, compare=compare), tmp_path / "out")
    assert [trial["state"] for trial in result["trials"]] == ["failed", "complete"]
    assert "finite" in result["trials"][0]["reason"]
    assert result["best"]["name"] == "calm"


def test_a_study_finishes_without_the_bertscore_model_and_says_so(tmp_path):
    (tmp_path / "roberta-base").mkdir()
    study = toy.write_study(
        tmp_path, bertscore=str(tmp_path / "roberta-base"), search={"metric": "bertscore"}
    )
    result = train(study, tmp_path / "out")
    assert result["metric"] == "chrf"
    assert any("BERTScore" in note for note in result["notes"])


def test_a_study_can_choose_on_bertscore(tmp_path):
    model = "distilbert/distilbert-base-uncased"
    try:
        bertscore.fetch(model)
    except bertscore.UnavailableError as error:
        pytest.skip(str(error))
    best = train(
        toy.write_study(tmp_path, bertscore=model, search={"metric": "bertscore"}), tmp_path / "out"
    )["best"]
    assert best["valid_mean"] == best["valid"]["bertscore"] != best["valid"]["chrf"]
    assert "rescaled" in best["signatures"]["bertscore"]


def test_translating_into_the_small_language(tmp_path):
    parents = {"aunt": {"train": "aunt/train", "valid": "aunt/valid", "source": "en"}}
    train(toy.write_study(tmp_path, source="en", target="kid", parents=parents), tmp_path / "out")
    best = tmp_path / "out" / "best"
    assert (best / "source.model").read_bytes() == next((tmp_path / "out/vocabulary").iterdir()).read_bytes()
    assert json.loads((best / "model.json").read_text())["languages"] == ["en", "kid"]


def test_it_needs_neither_ray_nor_mlflow(tmp_path):
    program = "import sys; sys.modules.update(ray=None, mlflow=None, optuna=None)\n"
    program += "from forebear.search import train; train(*sys.argv[1:])"
    subprocess.run([sys.executable, "-c", program, toy.write_study(tmp_path), tmp_path / "out"], check=True)
    assert (tmp_path / "out" / "best" / "model.json").exists()


def test_a_folder_in_use_or_with_the_users_files_is_refused(tmp_path):
    study = toy.write_study(tmp_path)
    (tmp_path / "busy").mkdir()
    with FileLock(tmp_path / "busy" / ".lock"), pytest.raises(InputError, match="Another study"):
        train(study, tmp_path / "busy")
    (tmp_path / "result.json").write_text("mine")
    with pytest.raises(InputError, match="would be overwritten"):
        train(study, tmp_path)
    assert (tmp_path / "result.json").read_text() == "mine"


def test_a_chinese_target_is_learnt_and_scored(tmp_path):
    child = {"max_steps": 300, "batch_tokens": 512, "valid_every": 300, "dropout": 0}
    data = {"train": "aunt/train", "valid": "aunt/valid"}
    changes = {
        "source": "aunt",
        "target": "zh",
        "data": data,
        "parents": None,
        "recipe": {"method": "scratch"},
    }
    study = toy.write_study(tmp_path, child_training=child, vocabulary_sizes={"shared": 1}, **changes)
    characters = {word: chr(0x4E00 + index) for index, word in enumerate(toy.lexicon("en"))}
    for path in (tmp_path / "aunt").glob("*.en"):
        lines = ("".join(characters[word] for word in line.split()) for line in path.read_text().splitlines())
        path.with_suffix(".zh").write_text("".join(f"{line}\n" for line in lines))
    result = train(study, tmp_path / "out")
    assert "length ratio" not in result["cleaning"]["aunt"]["dropped"]
    assert "tok:zh" in result["best"]["signatures"]["bleu"]
    assert result["best"]["test"]["bleu"] > 5
