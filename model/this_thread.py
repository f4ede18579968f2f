"""What the kernels of one lane's step share, without every layer handing it on."""

import threading
from random import Random
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .fusion import Fusion


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.random = Random(0)
        self.fusion: Fusion | None = None


thread = _ThreadState()
