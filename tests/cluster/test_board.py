from forebear.cluster.board import Board
from forebear.stages.blocks import learnt_vocabulary
from forebear.stages.kinds import Cleaned
from forebear.stages.stage import graph

SHARED, WIDE, OTHER = (Cleaned(label=name, digest=name, lines=1, letters=1) for name in "abc")
FIRST, SECOND = (learnt_vocabulary("v", [SHARED], size) for size in (1, 2))


def board_and_finish(slots):
    stored = set()
    board = Board(
        lambda goals: [s for s in graph(goals) if s not in stored], slots, lambda s: 1 + (s == WIDE)
    )

    def finish(stage):
        stored.add(stage)
        board.stopped(stage)

    return board, finish


def test_equal_requests_are_merged_and_upstream_goes_first():
    board, finish = board_and_finish(slots=4)
    board.request("one", [FIRST])
    board.request("two", [SECOND])
    assert (board.start_ready(), board.start_ready()) == ([SHARED], [])
    finish(SHARED)
    assert board.start_ready() == [FIRST, SECOND]
    finish(SECOND)
    assert board.satisfied() == ["two"]


def test_a_shared_stage_is_wanted_until_its_last_trial_lets_go():
    board, _ = board_and_finish(slots=1)
    board.request("one", [FIRST])
    board.request("two", [SECOND])
    board.release("one")
    assert board.waiting_for(SHARED) == ["two"]
    board.release("two")
    assert board.waiting_for(SHARED) == []


def test_a_stage_that_stopped_unfinished_starts_again():
    board, _ = board_and_finish(slots=1)
    board.request("one", [FIRST])
    board.stopped(*board.start_ready())
    assert board.start_ready() == [SHARED]


def test_narrow_stages_do_not_starve_a_wide_one():
    board, finish = board_and_finish(slots=2)
    board.request("one", [SHARED, WIDE, OTHER])
    assert board.start_ready() == [SHARED]
    finish(SHARED)
    assert board.start_ready() == [WIDE]
