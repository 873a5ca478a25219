"""One regression per column, on the other columns with their gaps at the mean."""

from typing import Any, ClassVar

from reknit.arrays import Floats, Ints
from reknit.imputers.methods.base import Method, Task
from reknit.imputers.methods.parts.chain import Chain
from reknit.imputers.methods.parts.features import Features
from reknit.imputers.methods.parts.regressions import LinearModel, fit_linear


class Linear(Method):
    name = "linear"
    feeds_back: ClassVar[bool] = False

    def fit(self, codes: Floats, task: Task, patients: Ints | None = None) -> None:
        self.task, self.features = task, Features.standard(codes, task.columns)
        self.sweeps = self._fit_sweeps(Chain(self.features, codes))

    def _fit_sweeps(self, chain: Chain) -> list[dict[int, LinearModel]]:
        return [{position: fit_linear(chain.examples(position)) for position in chain.order()}]

    def guess(self, codes: Floats) -> Floats:
        return Chain(self.features, codes).run(self.sweeps, self.feeds_back)

    def state(self) -> dict[str, Any]:
        sweeps = [list(sweep.items()) for sweep in self.sweeps]
        return {"features": self.features.state(), "sweeps": sweeps}

    def restore(self, state: dict[str, Any], task: Task) -> None:
        self.task, self.features = task, Features(task.columns, **state["features"])
        self.sweeps = [
            {position: LinearModel(*parts) for position, parts in sweep}
            for sweep in state["sweeps"]
        ]
