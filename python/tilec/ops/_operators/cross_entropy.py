"""cross_entropy, which reads the logits once in each direction and never stores their softmax."""

# mypy: allow-untyped-defs, allow-incomplete-defs

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

import tilec
import tilec.language as tl
from tilec.ops._base import operands
from tilec.ops._base.autograd import kernel_backward
from tilec.ops._base.geometry import Rows, cdiv, decode_number, warps_for, widen
from tilec.ops._operators import maths, statistics
from tilec.ops._operators.softmax import log_softmax, merge_chunk

REDUCTIONS = ("none", "mean", "sum")
"""In the order of ATen's numbers for them."""

# With label smoothing s, class weights w, C classes and L = logsumexp(x), the loss of a row whose label is t is
#     (1 - s) * w[t] * (L - x[t])  +  s / C * sum over c of w[c] * (L - x[c])


@tilec.jit
def _class_weights(weight, column, live, COMPUTE: tl.constexpr):
    return live.to(COMPUTE) if weight is None else tl.load(weight + column, live, 0).to(COMPUTE)


@tilec.jit(debug=True)
def cross_entropy_kernel(
    stats, logits, labels, weight, smoothing, ignored, count, classes, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    """`stats` gets four rows: the losses, w[t], L, and the sum of the factors of L in the loss."""
    COMPUTE: tl.constexpr = stats.dtype.element_ty
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    label = tl.load(labels + row, row < count, 0)
    live, is_valid = (row < count) & (label != ignored), (label >= 0) & (label < classes)
    tl.device_assert(is_valid | ~live, "target out of bounds")
    live &= is_valid
    logits += row * classes

    peak, total = tl.full((ROWS, 1), -float("inf"), COMPUTE), tl.zeros((ROWS, 1), COMPUTE)
    all_weights, all_logits = tl.zeros((ROWS, COLUMNS), COMPUTE), tl.zeros((ROWS, COLUMNS), COMPUTE)
    for start in range(0, classes, COLUMNS):
        column = start + tl.arange(0, COLUMNS)[None, :]
        x = widen(tl.load(logits + column, live & (column < classes), -float("inf")))
        peak, total = merge_chunk(peak, total, x)
        if smoothing is not None:
            weights = _class_weights(weight, column, column < classes, COMPUTE)
            all_weights += weights
            all_logits += weights * tl.where(column < classes, x, 0)

    log_total = tl.where(live, peak + tl.log(total), 0)
    label_weight = _class_weights(weight, label, live, COMPUTE)
    loss, mass = label_weight * (log_total - widen(tl.load(logits + label, live, 0))), label_weight
    if smoothing is not None:
        s, spread = decode_number(smoothing, COMPUTE), tl.sum(all_weights, 1, keep_dims=True)
        loss = (1 - s) * loss + s / classes * (spread * log_total - tl.sum(all_logits, 1, keep_dims=True))
        mass = (1 - s) * mass + s / classes * spread
    for i in tl.static_range(4):
        tl.store(
            stats + i * tl.cast(count, tl.int64) + row,
            tl.where(live, (loss, label_weight, log_total, mass)[i], 0),
            row < count,
        )


@tilec.jit
def cross_entropy_backward_kernel(
    dx,
    upstream,
    upstream_stride,
    stats,
    logits,
    labels,
    weight,
    smoothing,
    ignored,
    count,
    classes,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    COMPUTE: tl.constexpr = stats.dtype.element_ty
    program, across = tl.program_id(0).to(tl.int64), tl.cdiv(classes, COLUMNS)
    row = program // across * ROWS + tl.arange(0, ROWS)[:, None]
    column = program % across * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    at, inside = row * classes + column, (row < count) & (column < classes)
    label = tl.load(labels + row, row < count, 0)
    label_weight, log_total, mass = [
        tl.load(stats + i * tl.cast(count, tl.int64) + row, row < count) for i in (1, 2, 3)
    ]

    wanted = tl.where(column == label, label_weight, 0)
    if smoothing is not None:
        s = decode_number(smoothing, COMPUTE)
        wanted = (1 - s) * wanted + s / classes * _class_weights(weight, column, column < classes, COMPUTE)
    result = mass * tl.exp(widen(tl.load(logits + at, inside & (label != ignored))) - log_total) - wanted
    result *= tl.load(upstream + row * upstream_stride, row < count)
    tl.store(dx + at, tl.where(label != ignored, result, 0), inside)


def _reference(context: Any, logits: Tensor, labels: Tensor, weight: Any, *_: Any) -> Tensor:
    return torch.ops.aten.cross_entropy_loss.default.decompose(logits, labels.flatten(), weight, *context.options)


class _CrossEntropy(torch.autograd.Function):  # type: ignore[misc]
    """On contiguous logits of shape (rows, classes)."""

    @staticmethod
    def forward(
        context: Any, logits: Tensor, labels: Tensor, weight: Any, ignored: int, s: float, reduction: str
    ) -> Any:
        compute = operands.compute_type(logits.dtype)
        rows = Rows.along(logits.shape, 1, longest_whole=4096)
        stats = logits.new_empty((4, rows.count), dtype=compute)
        smoothing = operands.number_encoder(compute)(s) if s else None
        context.arguments = smoothing, ignored, rows.count, rows.length, rows.height, rows.width
        context.grid = (cdiv(rows.count, rows.height) * cdiv(rows.length, rows.width),)
        launch = operands.launcher(cross_entropy_kernel, (cdiv(rows.count, rows.height),), logits.device)
        warps = warps_for(rows.height * rows.width)
        launch(stats, logits, labels, weight, *context.arguments, num_warps=warps, sanitize_overflow=False)

        loss, divisor = stats[0], None
        if reduction != "none":
            loss, total_weight = statistics.sum(stats[:2], 1)
            if reduction == "mean":
                loss, divisor = maths.div(loss, total_weight), total_weight
        context.save_for_backward(logits, labels, weight, stats, divisor)
        context.options = REDUCTIONS.index(reduction), ignored, s
        return loss.to(logits.dtype, copy=divisor is None)

    @staticmethod
    @kernel_backward(_reference)
    def backward(context: Any, upstream: Tensor) -> Any:
        logits, labels, weight, stats, divisor = context.saved_tensors
        if divisor is not None:
            upstream = maths.div(upstream, divisor)
        dx, stride = torch.empty_like(logits), upstream.stride(0) if upstream.dim() else 0
        launch = operands.launcher(cross_entropy_backward_kernel, context.grid, logits.device)
        launch(dx, upstream, stride, stats, logits, labels, weight, *context.arguments)
        return dx, None, None, None, None, None


def _of_probabilities(input: Tensor, target: Tensor, weight: Tensor | None, smoothing: float, reduction: str) -> Tensor:
    """Classes are the last dimension."""
    if smoothing:
        target = maths.add(maths.mul(target, 1 - smoothing), smoothing / input.shape[-1])
    if weight is not None:
        target = maths.mul(target, weight)
    losses = maths.neg(statistics.sum(maths.mul(log_softmax(input, -1), target), -1))
    return losses if reduction == "none" else (statistics.sum if reduction == "sum" else statistics.mean)(losses)


def _check_labels(target: Tensor, batch: Any) -> None:
    if target.dtype not in (torch.int64, torch.uint8):
        raise RuntimeError(f"expected scalar type Long but found {operands.dtype_name(target.dtype)}")
    if batch and target.dim() and batch[0] != len(target):
        raise ValueError(f"Expected input batch_size ({batch[0]}) to match target batch_size ({len(target)}).")
    if target.shape != batch and (batch or target.shape != (1,)):
        raise RuntimeError(f"Expected target size {list(batch)}, got {list(target.shape)}")


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    operands.check_tensors("cross_entropy", input, target, weight)
    operands.check_type("cross_entropy", input.dtype, operands.FLOATS)
    if reduction not in REDUCTIONS:
        raise ValueError(f"{reduction} is not a valid value for reduction")
    if not 0 <= label_smoothing <= 1:
        raise RuntimeError(f"label_smoothing must be between 0.0 and 1.0. Got: {label_smoothing}")
    class_dim = operands.wrap_dim(0 if input.dim() == 1 else 1, input.dim())
    logits = input.movedim(class_dim, -1)
    batch, classes = logits.shape[:-1], logits.shape[-1]
    if weight is not None and weight.shape != (classes,):
        raise RuntimeError(
            f"weight tensor should be defined either for all {classes} classes or no classes "
            f"but got weight tensor of shape: {list(weight.shape)}"
        )
    if target.shape == input.shape and target.is_floating_point():
        if ignore_index >= 0:
            raise RuntimeError("ignore_index is not supported for floating point target")
        return _of_probabilities(logits, target.movedim(class_dim, -1), weight, label_smoothing, reduction)

    _check_labels(target, batch)
    if weight is not None:
        if weight.requires_grad and torch.is_grad_enabled():
            raise RuntimeError("cross_entropy is not differentiable with respect to argument 'weight'")
        weight = weight.contiguous()
    logits, labels = logits.contiguous().view(target.numel(), classes), target.contiguous()
    loss = _CrossEntropy.apply(logits, labels, weight, ignore_index, label_smoothing, reduction)
    return loss.view(batch) if reduction == "none" else loss
