"""What every kernel for attention is given: a mask, and queries, keys and values as they were projected.

Queries are [rows, positions, width], and their memory is [rows, keys, 2 × width]: keys, then values.
Where queries attend to their own positions there is no memory, and they are 3 × width wide instead.
"""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import torch
from torch import Tensor

from .products import aligned_rows

T = TypeVar("T")
# Finite, so that a padding position, which may see nothing, gets no NaN.
_HIDDEN = -1e4


class Mask:
    def __init__(self, visible: Tensor) -> None:
        """`visible` is [rows, queries, keys] booleans, or [rows, 1, keys] if all queries see the same."""
        self.visible = visible
        self._forms: dict[Hashable, Any] = {}

    def in_form(self, make: Callable[[Tensor, Any], T], detail: Hashable) -> T:
        """Made once for all the layers."""
        if (make, detail) not in self._forms:
            self._forms[make, detail] = make(self.visible, detail)
        form: T = self._forms[make, detail]
        return form

    def bias(self, dtype: torch.dtype) -> Tensor:
        """The [rows, 1, queries, keys] term to add to the scores."""
        return self.in_form(_bias, dtype)


def _bias(visible: Tensor, dtype: torch.dtype) -> Tensor:
    bias = (~visible).to(dtype) * _HIDDEN
    if bias.is_cuda and not torch.is_grad_enabled():
        # Or PyTorch's attention would copy it to aligned rows in every layer.
        bias = aligned_rows(bias.flatten(0, 1), bias.shape[2]).unflatten(0, bias.shape[:2]).copy_(bias)
    return bias.unsqueeze(1)


def split_heads(queries: Tensor, memory: Tensor | None, heads: int) -> list[Tensor]:
    """Views of the query, the key and the value: [rows, heads, positions, head width]."""
    if memory is None:
        parts = queries.view(*queries.shape[:2], 3, heads, -1).unbind(2)
    else:
        query = queries.view(*queries.shape[:2], heads, -1)
        parts = (query, *memory.view(*memory.shape[:2], 2, heads, -1).unbind(2))
    return [part.transpose(1, 2) for part in parts]


def join_heads(heads: Tensor) -> Tensor:
    return heads.transpose(1, 2).flatten(2)
