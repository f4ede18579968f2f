from pathlib import Path

import pytest
import toy

from forebear.search import InputError, load_study, train
from forebear.spaces.locations import relocated


def test_s3_addresses_survive_loading_and_saving_wherever_they_stand(tmp_path):
    parents = {"aunt": {"train": [{"path": "s3://b/a.tsv", "columns": [1, 2]}, "local"]}}
    file = load_study(toy.write_study(tmp_path, parents=parents, monolingual={"en": "s3://b/en"})).file
    saved = file.model_dump(mode="json")
    assert saved["monolingual"]["en"] == ["s3://b/en"]
    assert saved["parents"]["aunt"]["train"][0]["path"] == "s3://b/a.tsv"
    moved = relocated(file, lambda place: Path("/moved", place.name))
    assert moved.parents["aunt"].train[0].path == Path("/moved/a.tsv")
    assert moved.model_fields_set == file.model_fields_set


@pytest.mark.parametrize(
    "place",
    ["s3://key:hunter2@b/x", "s3://key:hunter2/more@b/x", "s3://b/x?key=hunter2", "https://u:hunter2@h/x"],
)
def test_an_address_with_a_password_is_refused_and_not_quoted(tmp_path, place):
    study = toy.write_study(tmp_path)
    for attempt in (
        lambda: load_study(study, [f"data.train={place}"]),
        lambda: train(study, place),
        lambda: train(study, tmp_path / "out", store=place),
    ):
        with pytest.raises(InputError, match="s3://bucket/path") as refusal:
            attempt()
        assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("lost", ["--out", "--store", "MLFLOW_TRACKING_URI"])
def test_nothing_is_written_into_a_ray_jobs_copy(tmp_path, monkeypatch, lost):
    copy = tmp_path / "session/runtime_resources/working_dir_files/_ray_pkg_1"
    monkeypatch.chdir(toy.write_study(copy, tracking="mlflow").parent)
    if lost == "MLFLOW_TRACKING_URI":
        monkeypatch.setenv(lost, "sqlite:///runs")
    with pytest.raises(InputError, match=f"{lost} lies in the Ray job's temporary copy"):
        train(
            "study.yaml", "runs" if lost == "--out" else tmp_path / "out", store="runs" * (lost == "--store")
        )
    assert not (copy / "runs").exists()
