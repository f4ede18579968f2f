"""Real servers and Ray nodes, on a network of their own that has no way out. It needs Linux and root.

A node has its own address, host name, processes, home and temporary folder. Only `shared/` is common to all.
"""

import ctypes
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from forebear.tracking.database import PRIVATE

BIN = Path(sys.executable).parent
SERVERS = "10.77.0.1"
S3 = {
    "AWS_ACCESS_KEY_ID": "AKIAFOREBEARTESTKEY",
    "AWS_SECRET_ACCESS_KEY": "forebear-s3-secret",
    "AWS_ENDPOINT_URL": f"http://{SERVERS}:8333",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}
_NEW_NETWORK = 0x40000000


def sh(*command):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout


def until(condition, seconds=240, every=0.25):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"after {seconds} s, still waiting for {condition}"
        time.sleep(every)
    return found


@contextmanager
def own_network():
    """Moves this thread, and so all that it starts."""
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open() as original:
        if libc.unshare(_NEW_NETWORK):
            raise OSError(ctypes.get_errno(), "These tests need root, to make network namespaces")
        try:
            sh("ip", "link", "set", "lo", "up")
            sh("ip", "link", "add", "switch", "type", "bridge")
            sh("ip", "address", "add", f"{SERVERS}/24", "dev", "switch")
            sh("ip", "link", "set", "switch", "up")
            yield
        finally:
            libc.setns(original.fileno(), _NEW_NETWORK)


@contextmanager
def running(command, log, **options):
    """A process that is killed, with its group, when the block ends."""
    with Path(log).open("a") as file:
        process = subprocess.Popen(
            list(map(str, command)), stdout=file, stderr=file, start_new_session=True, **options
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def listening(port):
    with suppress(OSError), socket.create_connection((SERVERS, port), timeout=1):
        return True
    return False


@contextmanager
def s3_server(folder):
    """SeaweedFS, with a bucket called `bucket`."""
    from s3fs import S3FileSystem

    keys = {"accessKey": S3["AWS_ACCESS_KEY_ID"], "secretKey": S3["AWS_SECRET_ACCESS_KEY"]}
    identity = {"name": "tests", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    command = ["weed", "server", f"-dir={folder}", f"-ip={SERVERS}", "-s3", f"-s3.config={folder}/s3.json"]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=500", "-volume.max=50"]
    command += ["-master.electionTimeout=1s", "-master.peers=none", "-volume.minFreeSpace=100MiB"]
    with running(command, folder / "log", cwd=folder):
        until(lambda: listening(8333))
        S3FileSystem.clear_instance_cache()
        s3 = S3FileSystem(use_listings_cache=False)
        s3.mkdir("bucket")
        s3.pipe_file("bucket/ready", bytes(100_000))

        # For its first seconds, the server takes objects and can't give them back.
        def serves():
            with suppress(Exception):
                return s3.cat_file("bucket/ready")

        until(serves)
        yield s3


@contextmanager
def mlflow_server(folder):
    command = [BIN / "mlflow", "server", "--backend-store-uri", f"sqlite:///{folder}/server.db"]
    command += ["--host", SERVERS, "--port", "5000", "--workers", "1"]
    environment = os.environ | PRIVATE | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}

    def healthy():
        with suppress(OSError):
            return urllib.request.urlopen(f"http://{SERVERS}:5000/health", timeout=5).status == 200

    with running(command, folder / "server.log", cwd=folder, env=environment):
        until(healthy)
        yield f"http://{SERVERS}:5000"


class Node:
    def __init__(self, cluster, number):
        self.address, self.name = f"10.77.0.{number + 2}", f"node{number}"
        self.disk, root = cluster.root / self.name, cluster.root
        (self.disk / "shared").mkdir(parents=True)
        # With this file in its home, Ray doesn't ask the clouds' metadata addresses where it is.
        (self.disk / "ray_bootstrap_config.yaml").write_text("{}")
        (self.disk / "resolv.conf").write_text("nameserver 127.0.0.1\n")
        hosts = "".join(f"10.77.0.{each + 2} node{each}\n" for each in range(4))
        (self.disk / "hosts").write_text(f"127.0.0.1 localhost\n{hosts}")
        boot = f"""hostname {self.name}
            mount --bind {self.disk}/hosts /etc/hosts
            mount --bind {self.disk}/resolv.conf /etc/resolv.conf
            mount --bind {root}/shared {self.disk}/shared
            mount --rbind {self.disk} {root}
            touch {root}/booted
            while true; do sleep 3600; done"""
        spaces = ["--net", "--uts", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
        self._box = cluster.stack.enter_context(
            running(["unshare", *spaces, "bash", "-ec", boot], self.disk / "log")
        )
        until((self.disk / "booted").exists, 30, 0.05)
        init = Path(f"/proc/{self._box.pid}/task/{self._box.pid}/children").read_text().strip()
        self._enter = ["nsenter", "--target", init, "--net", "--uts", "--mount", "--pid"]
        self._enter += ["env", "--chdir", root, f"HOME={root}", f"TMPDIR={root}", f"RAY_TMPDIR={root}"]
        self._enter += [f"{name}={value}" for name, value in cluster.variables.items()]
        cable = f"to{secrets.token_hex(4)}"
        sh("ip", "link", "add", cable, "type", "veth", "peer", "name", "eth0", "netns", init)
        sh("ip", "link", "set", cable, "master", "switch", "up")
        self.run("ip", "address", "add", f"{self.address}/24", "dev", "eth0")
        for interface in ("lo", "eth0"):
            self.run("ip", "link", "set", interface, "up")

    def command(self, *command):
        return list(map(str, [*self._enter, *command]))

    def run(self, *command):
        return sh(*self.command(*command))

    def die(self):
        os.killpg(self._box.pid, signal.SIGKILL)


class Cluster:
    def __init__(self, stack, resources, programs, variables):
        self.stack, self._resources, self._programs = stack, resources, programs
        # Short, because Ray's sockets go in it.
        self.root = Path(tempfile.mkdtemp(prefix="lab", dir="/tmp"))
        stack.callback(shutil.rmtree, self.root, ignore_errors=True)
        self.shared, self.laptop = self.root / "shared", self.root / "laptop"
        self.shared.mkdir()
        self.laptop.mkdir()
        self.variables = variables | {
            "PATH": f"{programs}:/usr/sbin:/usr/bin:/sbin:/bin",
            "XDG_CACHE_HOME": f"{self.root}/cache",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "disabled",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
            "GLOO_SOCKET_IFNAME": "eth0",
        }
        self.nodes = []
        self.head = self.add_node()
        self.add_node()

    def add_node(self):
        node = Node(self, len(self.nodes))
        role = (
            [f"--address={self.head.address}:6379"] if self.nodes else ["--head", "--dashboard-host=0.0.0.0"]
        )
        start = ["python", "-m", "ray.scripts.scripts", "start", f"--node-ip-address={node.address}", *role]
        with running(
            node.command("setsid", "--wait", *start, "--object-store-memory=100000000", *self._resources),
            node.disk / "log",
        ) as starting:
            assert starting.wait(180) == 0, (node.disk / "log").read_text()
        self.nodes.append(node)
        return node

    def ray(self, *arguments, token=True):
        """Ray's command on the user's laptop, whose folder no node can see."""
        environment = os.environ | self.variables | {"RAY_ADDRESS": f"http://{self.head.address}:8265"}
        environment |= {"HOME": str(self.laptop)} | ({} if token else {"RAY_AUTH_TOKEN": "wrong"})
        return subprocess.run(
            [BIN / "ray", *map(str, arguments)],
            cwd=self.laptop,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def submit(self, *arguments, runtime=None, token=True):
        options = ["--working-dir", ".", "--runtime-env-json", json.dumps(runtime or {})]
        return self.ray("job", "submit", *options, "--", "forebear", *arguments, token=token)

    def driver(self, *arguments, log):
        """A study started on the head, as Slurm would start it."""
        return running(
            self.head.command(f"RAY_ADDRESS={self.head.address}:6379", "forebear", *arguments), log
        )

    def listed(self, kind):
        """Ray's records of `actors` or `placement_groups`, the dead ones too."""
        request = urllib.request.Request(
            f"http://{self.head.address}:8265/api/v0/{kind}?detail=1&limit=10000",
            headers={"Authorization": f"Bearer {self.variables['RAY_AUTH_TOKEN']}"},
        )
        return json.load(urllib.request.urlopen(request))["data"]["result"]["result"]

    def leaks(self):
        actors = [each["class_name"] for each in self.listed("actors") if each["state"] != "DEAD"]
        # Ray Train keeps one of these for the whole cluster, and it reserves nothing.
        actors = [name for name in actors if name != "_AutoscalingCoordinatorActor"]
        return actors + [each for each in self.listed("placement_groups") if each["state"] != "REMOVED"]

    def check_that_nothing_is_left(self):
        with suppress(AssertionError):
            until(lambda: not self.leaks(), 30, 2)
        assert not (left := self.leaks()), left


@contextmanager
def two_nodes(*resources, programs=BIN, **variables):
    with ExitStack() as stack:
        yield Cluster(stack, resources, programs, variables)


def manifests(store, kind="training"):
    found = {}
    for path in Path(store).glob("*/manifest.json"):
        with suppress(FileNotFoundError):
            found[path.parent.name] = json.loads(path.read_text())
    return {key: manifest for key, manifest in found.items() if manifest["kind"] == kind}
