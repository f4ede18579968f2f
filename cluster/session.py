"""Joining the user's Ray cluster, or starting a private one that stays on this machine."""

import logging
import os
import secrets
import shlex
import site
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from ..stages.scratch import scratch_folder
from .environment import variables

_NO_TELEMETRY = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "disabled"}
_QUIET = {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0", **_NO_TELEMETRY}


@contextmanager
def ray_session() -> Iterator[None]:
    """A cluster that the program has joined already is used as it is, and left running."""
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)
    import ray

    if ray.is_initialized():
        yield
        return
    with ExitStack() as stack:
        # Under `ray job submit`, the job's environment names the cluster.
        address = os.environ.get("RAY_ADDRESS") or "local"
        options = stack.enter_context(_private_cluster()) if address == "local" else {}
        stack.callback(ray.shutdown)
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False, **options)
        yield


@contextmanager
def _private_cluster() -> Iterator[dict[str, Any]]:
    from ray._private import ray_constants, services

    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "GLOO_SOCKET_IFNAME": loopback,
        "NCCL_SOCKET_IFNAME": loopback,
        **_NO_TELEMETRY,
    }
    # Other users of the machine can reach loopback too. Without a token of ours, Ray writes one to ~/.ray.
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    start_dashboard = services.start_api_server

    # Its name is short because Ray's sockets go in it, and their paths must fit in 103 bytes.
    with scratch_folder(within="/tmp") as scratch:
        (scratch / "ray_bootstrap_config.yaml").write_text("{}")
        folder = str(scratch)

        def start_without_cloud_probe(*arguments: Any, **options: Any) -> Any:
            """The dashboard probes three clouds' metadata addresses, unless its home has that file."""
            with variables({"HOME": folder, "PYTHONUSERBASE": site.getuserbase()}):
                return start_dashboard(*arguments, **options)

        with (
            variables(environment),
            # Ray read the variable when it was imported, which the user's program may have done long ago.
            patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
            patch.object(services, "start_api_server", start_without_cloud_probe),
        ):
            # Ray starts some workers through a shell, and a space in Python's path would make it hang.
            quoted = shlex.quote(sys.executable)
            runtime = {"runtime_env": {"py_executable": quoted}} if quoted != sys.executable else {}
            yield runtime | {
                "_temp_dir": folder,
                "include_dashboard": False,
                "object_store_memory": 200 * 2**20,
            }
