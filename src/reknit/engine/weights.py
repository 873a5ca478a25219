"""A network's weights as plain arrays, for the model file."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from reknit.engine.training import Network


def weights_of(network: nn.Module) -> dict[str, np.ndarray[Any, Any]]:
    """In single precision, which is what training produces."""
    return {
        name: (tensor.float() if tensor.is_floating_point() else tensor).cpu().numpy()
        for name, tensor in network.state_dict().items()
    }


def load_weights(network: Network, weights: Mapping[str, np.ndarray[Any, Any]]) -> Network:
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    return network.requires_grad_(False).eval()
