from dataclasses import replace
from fractions import Fraction

import pytest
import toy

from forebear.cluster.capacity import Capacity, Share
from forebear.spaces.errors import InputError
from forebear.spaces.study import SIZES, Decoding
from forebear.stages.blocks import translation
from forebear.stages.plans import Plan

LARGE = {"max_steps": 100_000, "batch_tokens": 16384}


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    task = toy.prepared(tmp_path_factory.mktemp("capacity"))[2].task

    def training(**block):
        return Plan.of(
            task, {"method": "scratch"} | {f"child_training.{k}": v for k, v in block.items()}
        ).model

    return training


def cluster(nodes, cores, gpus, *trainings):
    return Capacity.checked({str(n): Share(cores, Fraction(gpus)) for n in range(nodes)}, None, trainings)


def test_a_parent_takes_eight_gpus_over_two_nodes_and_children_a_quarter_each(stage):
    parent, child = stage(workers=8), stage(gpu_share=0.25)
    capacity = cluster(2, 16, 4, parent, child)
    assert (capacity.need(parent).share.resources["GPU"], capacity.at_once(parent)) == (1, 1)
    assert (capacity.need(child).share.resources["GPU"], capacity.at_once(child)) == (0.25, 32)
    assert capacity.need(child.source_vocabulary) == capacity.need(child)


@pytest.mark.parametrize(("share", "each_gpu"), [(None, 3), (0.33, 3), (1 / 3, 3), (0.1, 10), (0.6, 1)])
def test_shares_divide_a_gpu_evenly(stage, share, each_gpu):
    capacity = cluster(1, 16, 2)
    assert capacity.at_once(stage(gpu_share=share)) == 2 * each_gpu
    assert capacity.need(stage(gpu_share=share)).share.resources["GPU"] * each_gpu <= 1


def test_a_wide_model_has_a_gpu_to_itself_and_so_has_what_loads_it(stage):
    narrow, wide = stage(), replace(stage(), size=SIZES["base"])
    capacity = cluster(1, 16, 2, narrow, wide)
    decoding = [translation(model.valid[0].source, Decoding(), model) for model in (narrow, wide)]
    assert [capacity.at_once(each) for each in (narrow, wide, *decoding)] == [6, 2, 6, 2]


def test_only_a_large_stage_gets_several_gpus_unasked(stage):
    def workers(gpus, **block):
        return cluster(1, 64, gpus).need(stage(**block)).workers

    assert [workers(gpus, **LARGE) for gpus in (0, 2, 8)] == [1, 2, 4]
    assert (
        workers(8, **LARGE, workers=1)
        == workers(8, **LARGE, gpu_share=0.5)
        == workers(8, max_steps=1000)
        == 1
    )


@pytest.mark.parametrize(
    ("gpus", "block", "message"),
    [
        (4, {"workers": 9}, "room for 8"),
        (4, {"workers": 8, "cores": 8}, "room for 4"),
        (0, {"cores": 17}, "room for 0"),
        (0, {"gpu_share": 0.5}, "has no GPU"),
    ],
)
def test_what_no_node_could_run_is_refused(stage, gpus, block, message):
    with pytest.raises(InputError, match=message):
        cluster(2, 16, gpus, stage(**block))


def test_a_stage_shrinks_with_the_cluster_but_never_leaves_the_gpus(stage):
    whole, wide = cluster(2, 16, 4), stage(workers=8)
    assert replace(whole, nodes={"0": whole.nodes["0"]}).need(wide).workers == 4
    assert replace(whole, nodes={"head": Share(16)}).at_once(wide) == 0


def test_resources_are_not_in_a_stages_key(stage):
    assert stage(workers=2, gpu_share=0.5, cores=3, checkpoint_seconds=5) == stage()
