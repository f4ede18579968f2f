import os

import pytest
import torch
import toy

from forebear.search import train
from forebear.tracking.database import PRIVATE

# Tests that import MLflow themselves must keep it quiet as the product does.
os.environ.update(PRIVATE)
# With no GPU, Triton's interpreter runs our kernels on the CPU.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
for inherited in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS"):
    os.environ.pop(inherited, None)


@pytest.fixture(scope="session")
def learnt(tmp_path_factory):
    """A finished comparison in which the models have really learnt: its folder and its result."""
    folder = tmp_path_factory.mktemp("learnt")
    study = toy.write_study(
        folder,
        recipe=None,
        compare={"scratch": {"method": "scratch"}, "related": {"lineage": ["aunt"]}},
        seeds=2,
        model={"encoder_layers": 1, "decoder_layers": 1, "width": 64, "feed_forward": 128, "heads": 4},
        parent_training={"max_steps": 500, "batch_tokens": 512, "valid_every": 250, "dropout": 0},
        child_training={"max_steps": 100, "batch_tokens": 256, "valid_every": 50, "dropout": 0.1},
    )
    return folder, train(study, folder / "out")
