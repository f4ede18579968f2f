"""What each study that uses a store needs kept in it, so that no other frees it."""

from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from ..spaces.locations import address
from .files import encode_json
from .stage import digest_of
from .store import Store

HOLDS = "studies"


@dataclass(frozen=True)
class Hold:
    out: str
    keys: list[str]
    finished: bool
    """If not, the study may still resume from checkpoints."""


def hold_name(out: Path) -> str:
    return f"{HOLDS}/{digest_of(address(out))}.json"


def write_hold(store: Store, hold: Hold) -> None:
    store.write(hold_name(Path(hold.out)), encode_json(asdict(hold)))


def read_holds(store: Store) -> dict[str, Hold | None]:
    """By name in the store. None stands for a damaged one."""
    found: dict[str, Hold | None] = {name: None for name in store.sizes(HOLDS) if name.endswith(".json")}
    for name in found:
        with suppress(FileNotFoundError, ValueError, TypeError):
            found[name] = Hold(**store.read_json(name))
    return found
