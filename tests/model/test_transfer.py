import pytest
import torch
import toy

from forebear.corpus.subwords import Subwords
from forebear.model.saved import Model
from forebear.model.transfer import carry_over, compose_rows

TARGET = Subwords.learn(["both english"] * 9, 400)


def model(text, seed):
    source = Subwords.learn([text] * 9, 400)
    return Model(
        toy.network(seed, source_pieces=len(source), target_pieces=len(TARGET)), source, TARGET, ("x", "en")
    )


def row(model, side, piece):
    return model.network.table(side)[model.subwords(side).pieces.index(piece)].clone()


@pytest.mark.parametrize("options", [{}, {"compose": True}, {"skip_side": "source"}])
def test_rows_follow_their_piece(options):
    parent, child = model("both kitap", 1), model("both english kitapb жж", 2)
    fresh = {piece: row(child, "source", piece) for piece in ("▁both", "▁english", "▁kitapb", "▁жж")}
    if "compose" in options:
        compose_rows(parent, child)
    weights = (parent.network.state_dict(), parent, child.network.state_dict(), child)
    carry_over(*weights, skip_side=options.get("skip_side"))

    expected = dict(fresh)
    if "skip_side" not in options:
        expected |= {"▁both": row(parent, "source", "▁both"), "▁english": row(parent, "target", "▁english")}
    if "compose" in options:
        expected["▁kitapb"] = (row(parent, "source", "▁kitap") + row(parent, "source", "b")) / 2
    for piece, wanted in expected.items():
        torch.testing.assert_close(row(child, "source", piece), wanted)
    for name, weight in parent.network.state_dict().items():
        assert name == "source_embedding" or torch.equal(child.network.get_parameter(name), weight)
