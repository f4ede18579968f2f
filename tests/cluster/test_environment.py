import os

from forebear.cluster.environment import variables


def test_what_others_set_meanwhile_is_kept(monkeypatch):
    monkeypatch.setenv("FOREBEAR_OLD", "before")
    with variables({"FOREBEAR_OLD": "during", "FOREBEAR_NEW": "during"}):
        assert os.environ["FOREBEAR_OLD"] == os.environ["FOREBEAR_NEW"] == "during"
        monkeypatch.setenv("FOREBEAR_THEIRS", "kept")
    assert [os.environ.get(f"FOREBEAR_{name}") for name in ("OLD", "NEW", "THEIRS")] == [
        "before",
        None,
        "kept",
    ]
