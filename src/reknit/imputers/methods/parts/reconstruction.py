"""What the published table autoencoders share: mean-filled rows in, whole rows out."""

from abc import abstractmethod
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from reknit.arrays import Floats, Ints
from reknit.engine.training import History
from reknit.engine.weights import load_weights, weights_of
from reknit.imputers.methods.base import Method, Task
from reknit.imputers.methods.parts.features import Features

CELLS_AT_ONCE = 50_000


@dataclass(eq=False)
class Reconstruction(Method):
    """A subclass's fields are its settings."""

    @abstractmethod
    def _features(self, codes: Floats) -> Features: ...

    @abstractmethod
    def _build(self, n_features: int, generator: torch.Generator) -> nn.Module: ...

    @abstractmethod
    def _train(self, network: nn.Module, codes: Floats, generator: torch.Generator) -> History: ...

    def fit(self, codes: Floats, task: Task, patients: Ints | None = None) -> None:
        self.task = task
        self.features = self._features(codes)
        generator = torch.Generator().manual_seed(task.seed)
        network = self._build(len(self.features.origins), generator).to(task.device)
        self.history = self._train(network, codes, generator)
        # In double precision, results do not depend on how rows are batched.
        self.network = network.cpu().double().requires_grad_(False)

    def guess(self, codes: Floats) -> Floats:
        rows = torch.from_numpy(self.features.encode_filled(codes))
        batches = rows.split(max(1, CELLS_AT_ONCE // rows.shape[1]))
        rebuilt = torch.cat([self.network(batch) if len(batch) else batch for batch in batches])
        return self.features.decode(rebuilt.numpy())

    def state(self) -> dict[str, Any]:
        return {
            "settings": asdict(self),
            "features": self.features.state(),
            "weights": weights_of(self.network),
        }

    def restore(self, state: dict[str, Any], task: Task) -> None:
        vars(self).update(vars(type(self)(**state["settings"])))
        self.task, self.features = task, Features(task.columns, **state["features"])
        network = self._build(len(self.features.origins), torch.Generator())
        self.network = load_weights(network, state["weights"]).double()

    def _tensor(self, matrix: np.ndarray[Any, Any]) -> torch.Tensor:
        return torch.as_tensor(matrix, dtype=torch.float32, device=self.task.device)
