"""Dropout, the residual sum and the next layer norm as one CPU kernel each way.

An array with no rows stands for one that isn't there.
"""
# mypy: disable-error-code="untyped-decorator"

import numpy as np

from .numba_kernels import Array, F, U, helper, kernel, read, rounded


@helper
def _dropped(value: F, place: int, rate: F) -> F:
    """The draw is a hash of the place: two rounds of multiplying and folding."""
    bits = U(place)
    bits = U((bits ^ bits >> U(16)) * U(0x7FEB352D))
    bits = U((bits ^ bits >> U(15)) * U(0x846CA68B))
    return value * (F(1) / (F(1) - rate) if bits >= U(rate * F(2**32)) else F(0))


@helper
def _centre(stored: Array, centred: Array) -> F:
    """Returns the scale that gives the centred values a variance of 1."""
    width, mean, squares = len(stored), F(0), F(0)
    for at in range(width):
        mean += read(stored[at])
    mean /= F(width)
    for at in range(width):
        value = read(stored[at]) - mean
        centred[at] = value
        squares += value * value
    return F(F(1) / np.sqrt(squares / F(width) + F(1e-5)))


@kernel
def forward(
    states: Array, update: Array, weight: Array, bias: Array, total: Array, normed: Array, rate: F, seed: int
) -> None:
    rows, width = states.shape
    centred = np.empty(width, F)
    for row in range(rows):
        if len(update):
            for at in range(width):
                added = _dropped(read(update[row, at]), seed + row * width + at, rate)
                total[row, at] = rounded(read(states[row, at]) + added, total)
        else:
            for at in range(width):
                total[row, at] = states[row, at]
        # From the rounded sum, which is all that the backward pass sees.
        scale = _centre(total[row], centred)
        for at in range(width):
            normed[row, at] = rounded(centred[at] * scale * read(weight[0, at]) + read(bias[0, at]), normed)


@kernel
def backward(
    total: Array,
    weight: Array,
    by_total: Array,
    by_normed: Array,
    by_states: Array,
    by_update: Array,
    by_weight: Array,
    by_bias: Array,
    rate: F,
    seed: int,
) -> None:
    rows, width = total.shape
    centred, gradient = np.empty(width, F), np.empty(width, F)
    weight_sum, bias_sum = np.zeros(width, F), np.zeros(width, F)
    for row in range(rows):
        scale, mean, along = _centre(total[row], centred), F(0), F(0)
        for at in range(width):
            upstream, standard = read(by_normed[row, at]), centred[at] * scale
            weight_sum[at] += upstream * standard
            bias_sum[at] += upstream
            upstream *= read(weight[0, at])
            gradient[at] = upstream
            mean += upstream
            along += upstream * standard
        mean, along = mean / F(width), along * scale / F(width)
        for at in range(width):
            gradient[at] = (gradient[at] - mean - centred[at] * along) * scale
        for at in range(width if len(by_total) else 0):
            gradient[at] += read(by_total[row, at])
        for at in range(width):
            by_states[row, at] = rounded(gradient[at], by_states)
        for at in range(width if len(by_update) else 0):
            by_update[row, at] = rounded(_dropped(gradient[at], seed + row * width + at, rate), by_update)
    for at in range(width if len(by_weight) else 0):
        by_weight[0, at] = rounded(read(by_weight[0, at]) + weight_sum[at], by_weight)
        by_bias[0, at] = rounded(read(by_bias[0, at]) + bias_sum[at], by_bias)
