"""Two Ray nodes with a core each, their own addresses, and no common working folder."""

import json
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import lab
import pytest
import toy

from forebear.search import load_study, train
from forebear.tracking.database import open_client

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]
CHECKOUT = Path(__file__).parents[2]
QUICK = {"seeds": 0, "baselines": [], "finalists": 1}
SWEEP = {"method": "tm", "lineage": ["aunt"], "child_training": {"learning_rate": {"float": [1e-4, 1e-3]}}}
LONG = {"max_steps": 1500, "batch_tokens": 128, "valid_every": 100, "checkpoint_seconds": 0.01, "cores": 1}


def result_in(out):
    return json.loads((out / "result.json").read_text())


def weights(store):
    return {key: manifest["files"]["weights.safetensors"] for key, manifest in lab.manifests(store).items()}


def checkpoints(out):
    return list((out / "store" / "checkpoints").glob("[!.]*"))


def finish(process, log):
    assert process.wait() == 0, log.read_text()


class TestOneCluster:
    @pytest.fixture(scope="class")
    @classmethod
    def cluster(cls, s3):
        server = f"http://user:mlflow-password@{lab.SERVERS}:5000"
        with lab.two_nodes("--num-cpus=1", MLFLOW_TRACKING_URI=server) as cluster:
            yield cluster

    @pytest.fixture
    def folder(self, cluster, tmp_path):
        yield cluster.shared / tmp_path.name
        cluster.check_that_nothing_is_left()

    def test_a_submitted_search_on_s3_with_an_mlflow_server(self, cluster, s3, tmp_path):
        toy.write_study(cluster.laptop)
        for path in (cluster.laptop / "aunt").iterdir():
            s3.put_file(path, f"bucket/corpora/{path.name}")
        toy.write_study(
            cluster.laptop,
            parents={"aunt": {split: f"s3://bucket/corpora/{split}" for split in ("train", "valid")}},
            recipe=SWEEP,
            parent_training={"max_steps": 10, "batch_tokens": 256, "workers": 2},
            child_training={"max_steps": 200, "batch_tokens": 128, "valid_every": 100},
            search=QUICK | {"trials": 6},
            tracking="mlflow",
        )
        command = ["search", "study.yaml", "--out", "s3://bucket/runs/kid"]
        assert cluster.submit(*command, token=False).returncode != 0
        with lab.mlflow_server(tmp_path) as server:
            job = cluster.submit(*command)
            assert job.returncode == 0, job.stdout
            client = open_client(server)
            runs = client.search_runs([each.experiment_id for each in client.search_experiments()])

        result = json.loads(s3.cat_file("bucket/runs/kid/result.json"))
        assert [trial["state"] for trial in result["trials"]] == ["complete"] * 6
        assert Counter(run.data.tags["kind"] for run in runs) == {"study": 1, "trial": 6, "stage": 7}
        assert {run.info.status for run in runs} == {"FINISHED"}
        assert [run.info.run_name for run in runs if run.data.tags.get("workers") == "2"] == ["parent aunt"]
        actors = cluster.listed("actors")
        for kind in ("RayTrainWorker", "WarmWorker"):
            assert len({each["node_id"] for each in actors if each["class_name"] == kind} - {None, ""}) == 2
        for node in cluster.nodes:
            assert any(b'"kid"' in path.read_bytes() for path in node.disk.glob("cache/*/*/*/model.json"))

        # The winner's study file works on the laptop, although the job's copy of the corpora has gone.
        s3.get_file("bucket/runs/kid/best.yaml", cluster.laptop / "best.yaml")
        assert load_study(cluster.laptop / "best.yaml").file.data.train == (cluster.laptop / "kid/train",)

        ours = [job.stdout.encode(), (tmp_path / "server.db").read_bytes()]
        ours += [s3.cat_file(name) for name in s3.find("bucket/runs")]
        ours += [path.read_bytes() for path in cluster.root.glob("node*/ray/session_2*/logs/worker-*")]
        for secret in ("mlflow-password", lab.S3["AWS_SECRET_ACCESS_KEY"], lab.S3["AWS_ACCESS_KEY_ID"]):
            assert not [line for text in ours for line in text.splitlines() if secret.encode() in line]
        cluster.check_that_nothing_is_left()

    @pytest.mark.parametrize(
        ("arguments", "message"),
        [
            ("--out runs/kid", "--out lies in the Ray job's temporary copy"),
            ("--out {root}/only-the-heads", "10.77.0.3 can't read the store"),
            ("--out {root}/shared/wide --set parent_training.workers=3", "room for 2"),
        ],
    )
    def test_what_cannot_work_is_refused_at_the_start(self, cluster, arguments, message):
        toy.write_study(cluster.laptop)
        job = cluster.submit("search", "study.yaml", *arguments.format(root=cluster.root).split())
        assert job.returncode != 0
        assert message in job.stdout and "exit code 2" in job.stdout
        assert "trained" not in job.stdout

    @pytest.mark.parametrize("moment", ["reserved", "training"])
    def test_a_killed_driver_leaves_no_actor_or_placement_group(self, cluster, folder, tmp_path, moment):
        study = toy.write_study(folder, parent_training=LONG | {"workers": 2, "max_steps": 10**6})

        def reserved():
            groups = cluster.listed("placement_groups")
            return any(g["state"] == "CREATED" and len(g["bundles"]) == 2 for g in groups)

        with cluster.driver("search", study, "--out", folder / "out", log=tmp_path / "log"):
            lab.until(reserved if moment == "reserved" else lambda: checkpoints(folder / "out"))
            assert cluster.leaks()

    def test_a_dead_rank_costs_nothing_but_time(self, cluster, folder, tmp_path):
        study = toy.write_study(folder, parent_training=LONG | {"workers": 2, "max_steps": 400})
        with cluster.driver("train", study, "--out", folder / "whole", log=tmp_path / "log") as driver:
            finish(driver, tmp_path / "log")
        with cluster.driver("train", study, "--out", folder / "broken", log=tmp_path / "log") as driver:
            lab.until(lambda: checkpoints(folder / "broken"), every=0.05)
            ranks = [e for e in cluster.listed("actors") if e["class_name"] == "RayTrainWorker"]
            victim = cluster.nodes[1]
            pids = victim.run("bash", "-c", "grep -l '^ray::RayTrainWorker' /proc/[0-9]*/cmdline || true")
            victim.run("bash", "-c", f"kill -9 {re.search(r'[0-9]+', pids)[0]}")
            finish(driver, tmp_path / "log")
        assert (
            len([e for e in cluster.listed("actors") if e["class_name"] == "RayTrainWorker"])
            == len(ranks) + 2
        )
        whole, broken = (
            next(m for m in lab.manifests(folder / name / "store").values() if m["label"] == "parent aunt")
            for name in ("whole", "broken")
        )
        assert (broken["files"], broken["facts"]["curve"]) == (whole["files"], whole["facts"]["curve"])

    def test_two_studies_share_a_store_and_a_cluster_without_deadlock(self, cluster, folder, tmp_path):
        """Each wants both nodes for its parent, and a node for each trial."""
        drivers = []
        for seed in (1, 2):
            parent = {"max_steps": 10 * seed, "batch_tokens": 256, "workers": 2}
            study = toy.write_study(folder / str(seed), recipe=SWEEP, parent_training=parent, search=QUICK)
            places = ["--out", folder / f"out{seed}", "--store", folder / "store"]
            command = ["search", study, *places, "--set", "search.trials=2"]
            drivers.append(cluster.stack.enter_context(cluster.driver(*command, log=tmp_path / "log")))
        for seed, driver in enumerate(drivers, 1):
            finish(driver, tmp_path / "log")
            assert len(result_in(folder / f"out{seed}")["trials"]) == 2

    def test_when_a_node_dies_its_stage_resumes_on_the_other_to_the_same_weights(
        self, cluster, folder, tmp_path
    ):
        recipe = {"method": "tm", "lineage": {"choice": [["aunt"], ["far"]]}}
        child = {"max_steps": 6, "batch_tokens": 128, "cores": 1}
        search = QUICK | {"sampler": "grid", "finalists": 2}
        study = toy.write_study(
            folder, recipe=recipe, parent_training=LONG, child_training=child, search=search
        )
        out = folder / "out"
        with cluster.driver("search", study, "--out", out, log=tmp_path / "log") as driver:
            lab.until(lambda: len(checkpoints(out)) == 2)
            cluster.nodes[-1].die()
            finish(driver, tmp_path / "log")
        assert [trial["state"] for trial in result_in(out)["trials"]] == ["complete"] * 2
        for parent in ("aunt", "far"):
            train(load_study(study, [f"recipe.lineage=[{parent}]"]), tmp_path / "whole")
        assert weights(out / "store") == weights(tmp_path / "whole" / "store")

    def test_a_group_that_loses_a_node_goes_on_with_those_left(self, cluster, folder, tmp_path):
        doomed = cluster.add_node()
        study = toy.write_study(folder, parent_training=LONG | {"workers": 2, "max_steps": 600})
        with cluster.driver("train", study, "--out", folder / "out", log=tmp_path / "log") as driver:
            lab.until(lambda: checkpoints(folder / "out"), every=0.05)
            doomed.die()
            finish(driver, tmp_path / "log")
        (facts,) = (
            m["facts"] for m in lab.manifests(folder / "out/store").values() if "parent" in m["label"]
        )
        assert (facts["workers"], facts["steps"]) == (1, 600)
        assert [point["step"] for point in facts["curve"]] == list(range(0, 601, 100))


def test_a_parent_takes_all_gpus_of_two_nodes_and_children_share_them(tmp_path):
    """The GPUs are only declared, so this tests the reservations, and the work is done on the CPU."""
    with lab.two_nodes("--num-cpus=1", "--num-gpus=2") as cluster:
        study = toy.write_study(
            cluster.shared,
            recipe=SWEEP,
            parent_training={"max_steps": 4, "batch_tokens": 256, "workers": 4},
            child_training={"max_steps": 10**6, "batch_tokens": 64, "valid_every": 10**6, "gpu_share": 0.25},
            search=QUICK | {"concurrency": 5},
        )

        def children():
            workers = [each for each in cluster.listed("actors") if each["class_name"] == "WarmWorker"]
            alive = [each["required_resources"] for each in workers if each["state"] == "ALIVE"]
            return alive if len(alive) == 5 and lab.manifests(cluster.shared / "out/store") else None

        with cluster.driver("search", study, "--out", cluster.shared / "out", log=tmp_path / "log"):
            assert lab.until(children, 900, 2) == [{"GPU": 0.25}] * 5
        ranks = [each for each in cluster.listed("actors") if each["class_name"] == "RayTrainWorker"]
        assert sorted(Counter(each["node_id"] for each in ranks).values()) == [2, 2]
        (parent,) = lab.manifests(cluster.shared / "out/store").values()
        assert parent["facts"]["workers"] == 4


def test_the_runtime_environment_can_bring_forebear(tmp_path, wheel):
    """The nodes have Ray and the other libraries. Pip finds them installed, and needs no index."""
    bare = tmp_path / "bare"
    lab.sh(sys.executable, "-m", "venv", "--without-pip", bare)
    packages = next(bare.glob("lib/*/site-packages"))
    for library in (
        each for entry in sys.path if entry.endswith("site-packages") for each in Path(entry).iterdir()
    ):
        if (
            "forebear" not in library.name
            and library.suffix != ".pth"
            and not (packages / library.name).exists()
        ):
            (packages / library.name).symlink_to(library)
    assert subprocess.run([bare / "bin/python", "-Pc", "import forebear.cli"], capture_output=True).returncode
    with lab.two_nodes("--num-cpus=1", programs=bare / "bin", PIP_NO_INDEX="1") as cluster:
        toy.write_study(
            cluster.laptop, recipe=SWEEP, parent_training={"max_steps": 10, "workers": 2}, search=QUICK
        )
        shutil.copy(wheel, cluster.laptop)
        runtime = {"pip": [f"${{RAY_RUNTIME_ENV_CREATE_WORKING_DIR}}/{wheel.name}"]}
        out = cluster.shared / "out"
        job = cluster.submit(
            "search", "study.yaml", "--out", out, "--set", "search.trials=2", runtime=runtime
        )
        assert job.returncode == 0, job.stdout
        assert [trial["state"] for trial in result_in(out)["trials"]] == ["complete"] * 2


@pytest.fixture
def wheel(tmp_path):
    source = shutil.copytree(
        CHECKOUT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "runs", "data")
    )
    lab.sh(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, source)
    return next(tmp_path.glob("*.whl"))
