"""Batches and steps from lists of ids."""

from itertools import chain

import numpy as np
import torch

from forebear.model.rows import lay_out
from forebear.trainers.batches import Batch
from forebear.trainers.optimiser import Optimiser
from forebear.trainers.ranks import Ranks
from forebear.trainers.step import Step


def batch_of(columns, per_row, width=48):
    layouts = {
        name: lay_out(
            np.array(list(chain(*ids))), np.array([len(each) for each in ids]), np.array(per_row), width
        )
        for name, ids in columns.items()
    }
    return Batch(layouts, sum(map(len, columns["target"])))


def gradient_and_loss(network, objective, batch, dtype=torch.float32, ranks=None, kernels="torch"):
    optimiser = Optimiser(network, dtype, kernels=kernels)
    Step(optimiser, objective, ranks or Ranks(), seed=1).differentiate(1, batch)
    return optimiser.unflatten(sum(part.float() for part in optimiser.gradient_parts)), float(optimiser.loss)
