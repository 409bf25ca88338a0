"""Carries the emulation into the program's code that autograd calls, and into new threads.

Autograd computes gradients in C++, unseen, so each is given its place where the program first meets it.
"""

from __future__ import annotations

import functools
import inspect
import threading
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction

from tilec.torch_support.emulation.calls import Function, call_suspended, handles, resumed, running_on
from tilec.torch_support.emulation.placement import HOST, settle, settle_all, state, tensors_in


@handles(Tensor.backward, torch.autograd.backward)
def _backward(func: Function, roots: Any, /, *args: Any, **kwargs: Any) -> Any:
    with running_on(settle_all((roots,))):
        return func(roots, *args, **kwargs)


@handles(torch.autograd.grad)
def _grad(func: Function, outputs: Any, inputs: Any, /, *args: Any, **kwargs: Any) -> Any:
    gradients = _backward(func, outputs, inputs, *args, **kwargs)
    for tensor, gradient in zip(inputs, gradients, strict=True):
        settle_all((gradient,), settle_all((tensor,)))
    return gradients


@handles(Tensor.register_hook)
def _register_hook(func: Function, tensor: Any, hook: Function) -> Any:
    place = settle(tensor)

    @functools.wraps(hook)
    def hook_in_place(gradient: Any) -> Any:
        settle_all((gradient,), place)
        return hook(gradient)

    return func(tensor, hook if place == HOST else hook_in_place)


def _in_emulation(function: Function) -> Function:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        with resumed():
            return function(*args, **kwargs)

    return call


def _place_gradients_of_functions() -> None:
    forward = inspect.getattr_static(torch.autograd.Function, "apply")  # Later releases have it in C++.

    def apply(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = forward.__get__(None, cls)(*args, **kwargs)
        outputs = result if isinstance(result, tuple) else (result,)
        for output in tensors_in(outputs):
            if type(output.grad_fn) is cls._backward_cls:
                output.grad_fn._tilec_places = [settle_all((each,), state.running_on) for each in outputs]
                break
        return result

    def placing(backward: Function, is_boxed: bool) -> Function:
        @functools.wraps(backward)
        def apply_backward(context: Any, *args: Any) -> Any:
            for gradient, place in zip(
                args[0] if is_boxed else args, getattr(context, "_tilec_places", ()), strict=False
            ):
                settle_all((gradient,), place)
            if context._forward_cls.__module__.startswith("torch._functorch"):  # A compiled graph.
                return call_suspended(backward, context, *args)
            return backward(context, *args)

        return apply_backward

    torch.autograd.Function.apply = classmethod(functools.wraps(torch.autograd.Function.apply)(apply))
    for name in {"apply", "apply_boxed"} & vars(BackwardCFunction).keys():
        setattr(BackwardCFunction, name, placing(getattr(BackwardCFunction, name), name == "apply_boxed"))


def install() -> None:
    # The engine runs every node with the function modes that were active when it was started.
    torch.autograd._engine_run_backward = _in_emulation(torch.autograd._engine_run_backward)
    _place_gradients_of_functions()
    threading.Thread._bootstrap_inner = _in_emulation(threading.Thread._bootstrap_inner)  # type: ignore[attr-defined]
