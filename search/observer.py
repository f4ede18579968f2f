"""Following a study as it runs."""

from ..stages.events import StageEvent
from ..stages.records import Record


class Observer:
    """Override what you want to hear of. The calls may come from any thread."""

    def note(self, message: str) -> None:
        pass

    def stage(self, event: StageEvent) -> None:
        pass

    def trial(self, record: Record) -> None:
        pass

    def recalled(self, record: Record) -> None:
        """A trial that counts: one of an earlier invocation, or the one just reported."""
