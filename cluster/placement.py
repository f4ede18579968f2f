"""Asking Ray for a particular node."""

from typing import Any

import ray


def on_node(node: str | None = None) -> dict[str, Any]:
    """Options for a task or an actor that reserves nothing. The default is the caller's node."""
    return {
        "num_cpus": 0,
        "label_selector": {"ray.io/node-id": node or ray.get_runtime_context().get_node_id()},
    }
