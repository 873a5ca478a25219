"""The plain autoencoders of the two table papers. Each maps (n, n_features) to the same shape."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

OUTPUTS: dict[str, Callable[[Tensor], Tensor]] = {
    "linear": lambda x: x,
    "sigmoid": torch.sigmoid,
    "softmax": lambda x: x.softmax(-1),
}


class DenseAutoencoder(nn.Module):
    """Fully connected layers through `widths`, which starts and ends at the number of features."""

    def __init__(
        self,
        widths: Sequence[int],
        activation: nn.Module,
        output: str,
        generator: torch.Generator,
        weight_sd: float | None = None,
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(*pair, device="meta") for pair in pairwise(widths))
        self.activation, self.output = activation, output
        _initialise(self, generator, weight_sd)

    def forward(self, x: Tensor) -> Tensor:
        for number, layer in enumerate(self.layers):
            x = layer(self.activation(x) if number else x)
        return OUTPUTS[self.output](x)


class LstmAutoencoder(nn.Module):
    """Reads a row as a sequence of columns, and unrolls its last state into the row again."""

    def __init__(
        self, n_layers: int, d_hidden: int, output: str, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.encoder = nn.LSTM(1, d_hidden, n_layers, device="meta")
        self.decoder = nn.LSTM(d_hidden, d_hidden, n_layers, device="meta")
        self.head, self.output = nn.Linear(d_hidden, 1, device="meta"), output
        _initialise(self, generator)
        for name, bias in self.named_parameters():
            if "bias_ih" in name:  # forget gates start open, as in Keras
                nn.init.ones_(bias[d_hidden : 2 * d_hidden])

    def forward(self, x: Tensor) -> Tensor:
        code = self.encoder(x.T[..., None])[0][-1]
        states = self.decoder(code.expand(x.shape[1], -1, -1))[0]
        return OUTPUTS[self.output](self.head(states)[..., 0].T)


def _initialise(network: nn.Module, generator: torch.Generator, sd: float | None = None) -> None:
    """Glorot's weights unless `sd` is given. PyTorch's own would use the global generator."""
    for name, values in network.to_empty(device="cpu").named_parameters():
        if "bias" in name:
            nn.init.zeros_(values)
        elif sd is not None:
            nn.init.normal_(values, std=sd, generator=generator)
        elif "weight_hh" in name:
            nn.init.orthogonal_(values, generator=generator)
        else:
            nn.init.xavier_uniform_(values, generator=generator)
