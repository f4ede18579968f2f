"""Stopping work at a time limit, or at the first Ctrl-C, with what is done kept."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class Budget:
    started: float
    seconds: float | None
    interrupted: bool = False

    def left(self, share: float = 1.0) -> float | None:
        """The seconds that remain of this share of the limit, if there is one."""
        return (
            None if self.seconds is None else max(0, self.started + share * self.seconds - time.monotonic())
        )

    def spent(self, share: float = 1.0) -> bool:
        return self.interrupted or self.left(share) == 0

    @contextmanager
    def cancelling(self, when: Callable[[], bool], cancel: Callable[[], None]) -> Iterator[None]:
        """Call `cancel` for as long as `when` holds. Ctrl-C spends the budget, and a second one aborts."""
        over = threading.Event()

        def watch() -> None:
            while not over.wait(0.25):
                if when():
                    cancel()

        def interrupt(*_: object) -> None:
            if self.interrupted:
                raise KeyboardInterrupt
            self.interrupted = True

        on_main_thread = threading.current_thread() is threading.main_thread()
        previous = signal.signal(signal.SIGINT, interrupt) if on_main_thread else None
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            over.set()
            watcher.join()
            if on_main_thread:
                signal.signal(signal.SIGINT, previous)
