"""Each channel's mean and deviation, which put pixels on the scale that networks work in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from reknit.images.stacks import Stack


@dataclass(frozen=True)
class Standard:
    """Turns stacks into standardised tensors of (n, channels, height, width), and back."""

    centre: Stack
    spread: Stack

    @classmethod
    def of(cls, stacks: Sequence[Stack]) -> Self:
        sums = np.zeros((3, stacks[0].shape[3]))
        for stack in stacks:
            for part in np.array_split(stack.reshape(-1, stack.shape[3]), stack.size // 2**20 + 1):
                known = np.nan_to_num(part).astype(float)
                sums += (~np.isnan(part)).sum(0), known.sum(0), np.square(known).sum(0)
        centre, square = sums[1:] / sums[0].clip(min=1)
        spread = np.sqrt((square - centre**2).clip(min=1e-10))
        return cls(centre.astype(np.float32), spread.astype(np.float32))

    def tensors(self, images: Stack, device: torch.device | None = None) -> tuple[Tensor, Tensor]:
        """The values, with 0 in the gaps, and 1 where they are visible."""
        values = torch.from_numpy((images - self.centre) / self.spread).to(device)
        values = values.permute(0, 3, 1, 2).contiguous()
        visible = (~values.isnan()).float()
        return values.nan_to_num_(), visible

    def stack(self, values: Tensor) -> Stack:
        return values.permute(0, 2, 3, 1).cpu().numpy() * self.spread + self.centre
