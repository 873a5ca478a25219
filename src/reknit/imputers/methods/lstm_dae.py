"""The LSTM autoencoder of the emergency paper."""

from dataclasses import dataclass

import torch
from torch import nn

from reknit.imputers.methods.dae_emergency import DaeEmergency
from reknit.imputers.methods.parts.reconstruction import LstmAutoencoder


@dataclass(eq=False)
class LstmDae(DaeEmergency):
    """Trains as `DaeEmergency` does. A row is a sequence of its columns, in the table's order."""

    name = "lstm-dae"

    batch_size: int = 32
    n_units: int = 32

    def _build(self, n_features: int, generator: torch.Generator) -> nn.Module:
        return LstmAutoencoder(self.n_layers + 1, self.n_units, self.output, generator)
