"""Freeing what no study needs from a store."""

import re
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ..spaces.errors import InputError
from ..spaces.locations import address, is_remote, settled
from ..stages.bucket_store import open_store
from ..stages.holds import HOLDS, Hold, hold_name, read_holds
from ..stages.store import CHECKPOINTS, DRAFTS, MANIFEST, Store
from .folders import locked

_KEY = "[0-9a-f]{24}"
_HALF_WRITTEN = rf"{DRAFTS}/[0-9a-f]{{32}}/.*|{CHECKPOINTS}/\.[0-9a-f]{{32}}\.draft"


@dataclass(frozen=True)
class Cleaned:
    freed_bytes: int
    kept_bytes: int
    studies: list[str]
    """The folders of those whose stages are kept."""


def clean(place: str | Path, *, forget: Sequence[str | Path] = (), dry_run: bool = False) -> Cleaned:
    """Keep what lies behind each study's result. `place` is a store, or a study's folder that has one.

    `forget` names the folders of studies that no longer count.
    """
    store = _store_at(settled(place, "DIR"))
    # Listed first, so that nothing goes which a study writes from now on.
    sizes = store.sizes()
    forgotten = {hold_name(settled(out, "--forget")): out for out in forget}
    for name in forgotten.keys() - sizes.keys():
        raise InputError(
            f"--forget: {forgotten[name]} never used this store. --dry-run lists those that did."
        )
    with ExitStack() as stack:
        for out in (Path(hold.out) for hold in read_holds(store).values() if hold):
            if is_remote(out) or out.exists():
                stack.enter_context(locked(out, "It uses this store: clean when it has ended."))
        holds = _intact_holds(store, without=set(forgotten))
        unwanted = [*forgotten, *_unwanted(sizes, holds)]
        if not dry_run:
            _remove(store, unwanted)
    freed = sum(sizes[name] for name in unwanted)
    return Cleaned(freed, sum(sizes.values()) - freed, sorted(hold.out for hold in holds))


def _store_at(place: Path) -> Store:
    for store in map(open_store, (place, place / "store")):
        if any(re.fullmatch(rf"{HOLDS}/{_KEY}\.json", name) for name in store.sizes(HOLDS)):
            return store
    raise InputError(
        f"No study has said what it needs in {address(place)}. Name a store, or a study's folder with its "
        "own. If this is one, run its studies' commands once more: they will train nothing."
    )


def _intact_holds(store: Store, without: set[str]) -> list[Hold]:
    holds = {name: hold for name, hold in read_holds(store).items() if name not in without}
    for name in (name for name, hold in holds.items() if not hold):
        raise InputError(f"{address(store.place / name)} is damaged. Run its study again, or delete it.")
    return [hold for hold in holds.values() if hold]


def _unwanted(sizes: dict[str, int], holds: list[Hold]) -> list[str]:
    """Only names of the kinds that a store has. A stage's manifest goes last."""
    kept = {key for hold in holds for key in hold.keys}
    patterns = [f"{_KEY}/.*", _HALF_WRITTEN]
    patterns += [f"{CHECKPOINTS}/{_KEY}"] * all(hold.finished for hold in holds)
    ours = re.compile("|".join(patterns))
    names = (name for name in sizes if ours.fullmatch(name) and name.split("/")[0] not in kept)
    return sorted(names, key=lambda name: name.endswith(MANIFEST))


def _remove(store: Store, names: list[str]) -> None:
    for name in names:
        store.remove(name)
    if is_remote(store.place):
        shutil.rmtree(store.root, ignore_errors=True)
        return
    stages = {store.root / name.split("/")[0] for name in names if re.match(f"{_KEY}/", name)}
    for folder in (*stages, *store.root.glob(f"{DRAFTS}/{'[0-9a-f]' * 32}")):
        shutil.rmtree(folder, ignore_errors=True)
