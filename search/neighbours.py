"""The lineages worth weighing next, found without listing all that there are."""

from collections.abc import Iterator, Sequence

from ..spaces.distributions import Choice, Distribution, Orderings, Point
from ..spaces.recipe import Lineage

Rounds = list[list[str]]


def lineage_points(among: Distribution, ranked: Sequence[str], promising: Sequence[Lineage]) -> list[Point]:
    if isinstance(among, Choice):
        return [among.locate("lineage", lineage) for lineage in among.choice]
    assert isinstance(among, Orderings)
    parents = sorted(among.orderings, key=lambda name: ranked.index(name) if name in ranked else len(ranked))
    lineages: list[Rounds] = [[], *([[parent]] for parent in parents)]
    lineages += [[parents[:count]] for count in range(2, len(parents) + 1)]
    for lineage in promising:
        rounds = [
            [member.parent for member in members]
            for members in lineage
            if members[0].parent not in among.starts
        ]
        lineages += _edits(rounds, parents)
    allowed = (
        start + rounds
        for start in [[], *([[parent]] for parent in among.starts)]
        for rounds in lineages
        if start + rounds
        and len(rounds) <= among.max_rounds
        and (among.joint or all(len(members) == 1 for members in rounds))
    )
    points = (among.locate("lineage", rounds) for rounds in allowed)
    return list({tuple(point.values()): point for point in points}.values())


def _edits(rounds: Rounds, parents: Sequence[str]) -> Iterator[Rounds]:
    yield from (rounds, rounds[:-1], rounds[::-1])
    for parent in parents:
        without = [kept for members in rounds if (kept := [member for member in members if member != parent])]
        yield from (without, [*without, [parent]], [[parent], *without])
        if without:
            yield [*without[:-1], [parent]]
            yield [*without[:-1], [*without[-1], parent]]
