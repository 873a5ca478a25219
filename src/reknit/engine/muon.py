"""An optimizer that orthogonalises the updates of weight matrices (Muon), with Adam for the rest.

PyTorch's own Muon takes single matrices only. Ensembles keep theirs in stacks, and one batched
product over a stack is what makes the step cheap.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

# Each (a, b, c) maps a singular value s to a*s + b*s^3 + c*s^5. In turn, they push all towards 1.
NEWTON_SCHULZ = ((3.4445, -4.7750, 2.0315),) * 3
MOMENTUM = 0.9
ADAM_BETAS = (0.9, 0.99)


def orthogonalise(stack: Tensor) -> Tensor:
    """Give each matrix of a (n, rows, columns) stack singular values near 1."""
    tall = stack.shape[1] > stack.shape[2]
    x = stack.mT if tall else stack
    x = x / (torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True) + 1e-12)
    for a, b, c in NEWTON_SCHULZ:
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.mT if tall else x


class Muon:
    """`matrices` have shape (..., rows, columns) and decay; `others` take plain Adam steps."""

    def __init__(
        self,
        matrices: Iterable[Tensor],
        others: Iterable[Tensor],
        *,
        matrix_rate: float,
        other_rate: float,
        decay: float,
        dtype: torch.dtype,
    ) -> None:
        self.matrices = list(matrices)
        self.adam = torch.optim.Adam(others, other_rate, ADAM_BETAS, foreach=True)
        self.param_groups: list[dict[str, Any]] = [{"lr": matrix_rate}, *self.adam.param_groups]
        self.decay, self.dtype = decay, dtype
        self.velocities = [torch.zeros_like(weight) for weight in self.matrices]

    def zero_grad(self) -> None:
        self.adam.zero_grad()
        for weight in self.matrices:
            weight.grad = None

    @torch.no_grad()
    def step(self) -> None:
        self.adam.step()
        matrix_rate = self.param_groups[0]["lr"]
        for weight, velocity in zip(self.matrices, self.velocities, strict=True):
            if weight.grad is None:
                continue
            velocity.lerp_(weight.grad, 1 - MOMENTUM)
            ahead = weight.grad.lerp_(velocity, MOMENTUM).to(self.dtype)
            update = orthogonalise(ahead.reshape(-1, *weight.shape[-2:])).reshape(weight.shape)
            weight.mul_(1 - matrix_rate * self.decay).add_(update, alpha=-matrix_rate)
