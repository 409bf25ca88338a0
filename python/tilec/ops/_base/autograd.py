"""The two ways in which an operator is differentiable."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any

import torch

from tilec.ops._base.operands import Function
from tilec.ops._base.router import Router


def needs_grad(values: Iterable[Any]) -> bool:
    return torch.is_grad_enabled() and any(isinstance(value, torch.Tensor) and value.requires_grad for value in values)


def record_as(name: str, like: Function | None, args: Iterable[Any], kwargs: dict[str, Any]) -> Any:
    """Calls PyTorch's operator with routing on. The kernel is then tilec's, and the derivative is PyTorch's formula."""
    if like is None:
        raise RuntimeError(
            f"{name} has no derivative, and an operand requires grad: "
            "call it in the `forward` of a torch.autograd.Function, or under torch.no_grad()"
        )
    with Router():
        return like(*args, **kwargs)


def differentiable_as(like: Function) -> Callable[[Function], Function]:
    """For an operator that takes the arguments of PyTorch's operator `like`, and that `enable()` routes."""

    def decorate(operator: Function) -> Function:
        @functools.wraps(operator)
        def call(*args: Any, **kwargs: Any) -> Any:
            if needs_grad((*args, *kwargs.values())):
                return record_as(operator.__name__, like, args, kwargs)
            return operator(*args, **kwargs)

        return call

    return decorate


def kernel_backward(reference: Function) -> Callable[[Function], Function]:
    """For the `backward` of a torch.autograd.Function that launches kernels, which have no derivative themselves.

    Under `create_graph` the gradients must have one, so they come from `reference(context, *saved_tensors)`, which
    repeats the forward pass with PyTorch's operators. The inputs that may need gradients are the first arguments of
    `forward`, and the first saved tensors.
    """

    def decorate(backward: Function) -> Function:
        @functools.wraps(backward)
        def call(context: Any, upstream: Any) -> Any:
            # Function modes may not have seen the saved tensors being made, so they must not see them being used.
            with torch._C.DisableTorchFunction():
                if torch.is_grad_enabled():
                    return _differentiate(reference, context, upstream)
                return backward(context, upstream)

        return call

    return decorate


def _differentiate(reference: Function, context: Any, upstream: Any) -> tuple[Any, ...]:
    # A view for each keeps the gradients apart when one tensor is given as several arguments.
    saved = [None if each is None else each.view_as(each) for each in context.saved_tensors]
    inputs = list(itertools.compress(saved, context.needs_input_grad))
    gradients = iter(torch.autograd.grad(reference(context, *saved), inputs, upstream, create_graph=True))
    return tuple(next(gradients) if is_needed else None for is_needed in context.needs_input_grad)
