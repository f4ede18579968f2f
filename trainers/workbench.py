"""Where a stage is done."""

from dataclasses import dataclass, field

import torch

from ..corpus.subwords import Subwords
from ..model.hardware import best_device
from ..model.saved import Model
from ..stages.events import Report
from ..stages.kinds import SUBWORDS_FILE, Network, Vocabulary
from ..stages.store import Store
from .ranks import Ranks


@dataclass(frozen=True)
class Workbench:
    store: Store
    report: Report = lambda progress: None
    precision: str = "auto"
    ranks: Ranks = field(default_factory=Ranks)
    device: torch.device = field(default_factory=best_device)

    def model(self, stage: Network) -> Model:
        return Model.load(self.store.folder(stage), self.device)

    def subwords(self, stage: Vocabulary) -> Subwords:
        return Subwords.load(self.store.folder(stage) / SUBWORDS_FILE)
