"""Attention that never stores the scores (Dao, "FlashAttention-2").

Each tensor argument is a pair of a pointer and the strides of (batch, head, position, feature). Scores are kept in
units of log2, and `log_totals` holds each query's log2 of the sum of its weights.
"""

# mypy: allow-untyped-defs, allow-incomplete-defs, disable-error-code="attr-defined"

from __future__ import annotations

from typing import NamedTuple

import tilec
import tilec.language as tl

LOG2_E = tl.constexpr(1.4426950408889634)


class Sizes(NamedTuple):
    heads: int
    group: int
    """How many heads of queries share one of keys and values."""
    queries: int
    keys: int


class Constants(NamedTuple):
    causal: bool
    precision: str
    key_width: int
    value_width: int
    key_block: int
    """The width, padded to what a product takes."""
    value_block: int


@tilec.jit
def _head_of(tensor, batch, head):
    """One head's matrix: a pointer, and the steps between positions and between features."""
    if tensor is None:
        return None
    else:
        pointer, strides = tensor
        return pointer + batch.to(tl.int64) * strides[0] + head.to(tl.int64) * strides[1], strides[2], strides[3]


@tilec.jit
def _rows(matrix, position, count, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    feature = tl.arange(0, BLOCK)[None, :]
    live = position[:, None] < count
    return matrix[0] + position[:, None] * matrix[1] + feature * matrix[2], live if WIDTH == BLOCK else live & (
        feature < WIDTH
    )


@tilec.jit
def _load(matrix, position, count, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    pointers, live = _rows(matrix, position, count, WIDTH, BLOCK)
    return tl.load(pointers, live, 0)


@tilec.jit
def _store(matrix, values, position, count, WIDTH: tl.constexpr):
    pointers, live = _rows(matrix, position, count, WIDTH, values.shape[1])
    tl.store(pointers, values, live)


@tilec.jit
def _masked(scores, mask, query, key, sizes, CAUSAL: tl.constexpr, AT_EDGE: tl.constexpr):
    """Only a tile that is `AT_EDGE` may cross the diagonal or the end of the keys."""
    if mask is not None:
        given = tl.load(
            mask[0] + query.to(tl.int64) * mask[1] + key.to(tl.int64) * mask[2],
            (query < sizes.queries) & (key < sizes.keys),
            0,
        )
        if given.dtype == tl.int1:
            scores = tl.where(given, scores, -float("inf"))
        else:
            # The lowest float is a common mask, and must stay finite, as it does in PyTorch.
            given = given.to(tl.float32)
            scores += tl.where(given == -float("inf"), given, tl.maximum(given, -1e38, tl.PropagateNan.ALL) * LOG2_E)
    if AT_EDGE:
        scores = tl.where((key < sizes.keys) & (key <= query) if CAUSAL else key < sizes.keys, scores, -float("inf"))
    return scores


@tilec.jit
def _key_ranges(first_query, keys, CAUSAL: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr):
    """Bounds of the keys that a tile of queries sees: first whole tiles, and then those at an edge."""
    if CAUSAL:
        return 0, tl.minimum(first_query, keys) // KEYS * KEYS, tl.minimum(first_query + QUERIES, keys)
    else:
        return 0, keys // KEYS * KEYS, keys


@tilec.jit
def _query_ranges(first_key, queries, CAUSAL: tl.constexpr, KEYS: tl.constexpr, QUERIES: tl.constexpr):
    """Bounds of the queries that see a tile of keys: first the tiles on the diagonal, and then those below."""
    if CAUSAL:
        below = tl.cdiv(first_key + KEYS, QUERIES) * QUERIES
        return (first_key // QUERIES * QUERIES, tl.minimum(below, queries)), (below, queries)
    else:
        return None, (0, queries)


@tilec.jit
def _program(heads, positions, BLOCK: tl.constexpr, REVERSED: tl.constexpr):
    """The batch, the head and the first position. Under a causal mask the longest programs should start first."""
    tiles = tl.cdiv(positions, BLOCK)
    tile, matrix = tl.program_id(0) % tiles, tl.program_id(0) // tiles
    return matrix // heads, matrix % heads, (tiles - 1 - tile if REVERSED else tile) * BLOCK


@tilec.jit
def attention_kernel(
    out, log_totals, q, k, v, mask, scale, sizes, C: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr
):
    batch, head, first = _program(sizes.heads, sizes.queries, QUERIES, C.causal)
    query = first + tl.arange(0, QUERIES)
    k, v, mask = (
        _head_of(k, batch, head // sizes.group),
        _head_of(v, batch, head // sizes.group),
        _head_of(mask, batch, head),
    )
    queries = _load(_head_of(q, batch, head), query, sizes.queries, C.key_width, C.key_block)

    result = tl.zeros((QUERIES, C.value_block), tl.float32)
    # Starting from a finite peak keeps a row that is wholly masked from taking inf - inf.
    peak, total = tl.full((QUERIES,), -3e38, tl.float32), tl.zeros((QUERIES,), tl.float32)
    bounds = _key_ranges(first, sizes.keys, C.causal, QUERIES, KEYS)
    for at_edge in tl.static_range(2):
        for start in range(bounds[at_edge], bounds[at_edge + 1], KEYS):
            key = start + tl.arange(0, KEYS)
            keys = _load(k, key, sizes.keys, C.key_width, C.key_block)
            scores = tl.dot(queries, keys.T, input_precision=C.precision) * (scale * LOG2_E)
            scores = _masked(scores, mask, query[:, None], key[None, :], sizes, C.causal, at_edge)
            new_peak = tl.maximum(peak, tl.max(scores, 1))
            weights, decay = tl.exp2(scores - new_peak[:, None]), tl.exp2(peak - new_peak)
            peak, total = new_peak, total * decay + tl.sum(weights, 1)
            values = _load(v, key, sizes.keys, C.value_width, C.value_block)
            result = tl.dot(weights.to(values.dtype), values, result * decay[:, None], C.precision)

    total = tl.where(total == 0, 1, total)
    _store(_head_of(out, batch, head), result / total[:, None], query, sizes.queries, C.value_width)
    if log_totals is not None:
        at = (batch * sizes.heads + head).to(tl.int64) * sizes.queries + query
        tl.store(log_totals + at, peak + tl.log2(total), query < sizes.queries)


@tilec.jit
def attention_queries_backward_kernel(
    dq,
    dots,
    out,
    dy,
    log_totals,
    q,
    k,
    v,
    mask,
    scale,
    sizes,
    C: tl.constexpr,
    QUERIES: tl.constexpr,
    KEYS: tl.constexpr,
):
    """Also leaves in `dots` each query's product of the output with its gradient, for the keys' kernel."""
    batch, head, first = _program(sizes.heads, sizes.queries, QUERIES, C.causal)
    query = first + tl.arange(0, QUERIES)
    k, v, mask = (
        _head_of(k, batch, head // sizes.group),
        _head_of(v, batch, head // sizes.group),
        _head_of(mask, batch, head),
    )
    queries = _load(_head_of(q, batch, head), query, sizes.queries, C.key_width, C.key_block)
    grads = _load(_head_of(dy, batch, head), query, sizes.queries, C.value_width, C.value_block)
    outputs = _load(_head_of(out, batch, head), query, sizes.queries, C.value_width, C.value_block)
    at = (batch * sizes.heads + head).to(tl.int64) * sizes.queries + query
    log_total, dot = (
        tl.load(log_totals + at, query < sizes.queries, float("inf")),
        tl.sum(grads.to(tl.float32) * outputs, 1),
    )
    tl.store(dots + at, dot, query < sizes.queries)

    result = tl.zeros((QUERIES, C.key_block), tl.float32)
    bounds = _key_ranges(first, sizes.keys, C.causal, QUERIES, KEYS)
    for at_edge in tl.static_range(2):
        for start in range(bounds[at_edge], bounds[at_edge + 1], KEYS):
            key = start + tl.arange(0, KEYS)
            keys = _load(k, key, sizes.keys, C.key_width, C.key_block)
            values = _load(v, key, sizes.keys, C.value_width, C.value_block)
            scores = tl.dot(queries, keys.T, input_precision=C.precision) * (scale * LOG2_E)
            scores = _masked(scores, mask, query[:, None], key[None, :], sizes, C.causal, at_edge)
            d_weights = tl.dot(grads, values.T, input_precision=C.precision)
            d_scores = tl.exp2(scores - log_total[:, None]) * (d_weights - dot[:, None])
            result = tl.dot(d_scores.to(keys.dtype), keys, result, C.precision)
    _store(_head_of(dq, batch, head), result * scale, query, sizes.queries, C.key_width)


@tilec.jit
def attention_keys_backward_kernel(
    dk,
    dv,
    dots,
    dy,
    log_totals,
    q,
    k,
    v,
    mask,
    scale,
    sizes,
    C: tl.constexpr,
    KEYS: tl.constexpr,
    QUERIES: tl.constexpr,
):
    """Works on transposed scores, so that they are the left operand of both products that follow."""
    batch, key_head, first = _program(sizes.heads // sizes.group, sizes.keys, KEYS, False)
    key = first + tl.arange(0, KEYS)
    keys = _load(_head_of(k, batch, key_head), key, sizes.keys, C.key_width, C.key_block)
    values = _load(_head_of(v, batch, key_head), key, sizes.keys, C.value_width, C.value_block)

    d_keys, d_values = tl.zeros((KEYS, C.key_block), tl.float32), tl.zeros((KEYS, C.value_block), tl.float32)
    bounds = _query_ranges(first, sizes.queries, C.causal, KEYS, QUERIES)
    for head in range(key_head * sizes.group, (key_head + 1) * sizes.group):
        for part in tl.static_range(0 if C.causal else 1, 2):
            for start in range(bounds[part][0], bounds[part][1], QUERIES):
                query = start + tl.arange(0, QUERIES)
                queries = _load(_head_of(q, batch, head), query, sizes.queries, C.key_width, C.key_block)
                grads = _load(_head_of(dy, batch, head), query, sizes.queries, C.value_width, C.value_block)
                at = (batch * sizes.heads + head).to(tl.int64) * sizes.queries + query
                log_total = tl.load(log_totals + at, query < sizes.queries, 0)
                dot = tl.load(dots + at, query < sizes.queries, 0)
                scores = tl.dot(keys, queries.T, input_precision=C.precision) * (scale * LOG2_E)
                # Neither end needs a mask: the keys beyond it are not stored, and the queries have no gradient.
                scores = _masked(
                    scores, _head_of(mask, batch, head), query[None, :], key[:, None], sizes, C.causal, part == 0
                )
                weights = tl.exp2(scores - log_total[None, :])
                d_values = tl.dot(weights.to(grads.dtype), grads, d_values, C.precision)
                d_scores = weights * (tl.dot(values, grads.T, input_precision=C.precision) - dot[None, :])
                d_keys = tl.dot(d_scores.to(queries.dtype), queries, d_keys, C.precision)
    _store(_head_of(dk, batch, key_head), d_keys * scale, key, sizes.keys, C.key_width)
    _store(_head_of(dv, batch, key_head), d_values, key, sizes.keys, C.value_width)
