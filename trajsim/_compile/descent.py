"""One step of gradient descent, whose forward and backward passes a CUDA graph can hold."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from trajsim._compile.compiler import Compiler


class Descent:
    """Calling it with the arguments of `loss` takes one step, and gives the loss.

    Args:
        loss: A scalar from trees of tensors and the optimiser's parameters.
        optimiser: Takes the step.
        clip: The gradient's greatest norm.
        compiler: On a GPU it captures the passes, so `loss` must not wait for the device.
    """

    def __init__(
        self,
        loss: Callable[..., Tensor],
        optimiser: torch.optim.Optimizer,
        clip: float,
        compiler: Compiler,
    ) -> None:
        self.loss, self.optimiser, self.clip = loss, optimiser, clip
        self.parameters = [p for group in optimiser.param_groups for p in group["params"]]
        self.gradients = compiler.capture(self._gradients)

    def __call__(self, learning_rate: float, *arguments: Any) -> Tensor:
        loss, gradients = self.gradients(*arguments)
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            parameter.grad = gradient
        for group in self.optimiser.param_groups:
            group["lr"] = learning_rate
        self.optimiser.step()
        return loss

    def _gradients(self, *arguments: Any) -> tuple[Tensor, tuple[Tensor | None, ...]]:
        self.optimiser.zero_grad()
        (loss := self.loss(*arguments)).backward()
        torch.nn.utils.clip_grad_norm_(self.parameters, self.clip, foreach=True)
        return loss.detach(), tuple(parameter.grad for parameter in self.parameters)
