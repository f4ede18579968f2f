import pytest

from forebear.cli.progress import showing_progress
from forebear.stages.records import Record


@pytest.mark.parametrize("terminal", [True, False])
def test_a_terminal_gets_a_leaderboard_and_a_log_plain_lines(terminal, monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(terminal)))
    monkeypatch.setenv("TERM", "xterm")
    with showing_progress("chrf") as observer:
        for number, (name, score) in enumerate([("worse", 20.0), ("[bold]better", 30.0)]):
            blank = {"settings": {}, "seed": 1, "key": "", "stages": [], "started": 0, "seconds": 0}
            record = Record(number=number, name=name, state="complete", valid={"chrf": score}, **blank)
            observer.trial(record)
            observer.recalled(record)
    shown = capsys.readouterr().err
    assert "Trial 1 ([bold]better): chrF 30.0, the best so far" in shown
    _, title, board = shown.partition("best of 2 trials")
    assert bool(title) == ("\x1b" in shown) == terminal
    assert not terminal or board.index("[bold]better") < board.index("worse")
