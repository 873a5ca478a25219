"""The default engine: a denoising autoencoder that predicts a distribution for every gap."""

from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from reknit import progress
from reknit.arrays import Floats, Ints, Mask
from reknit.engine.calibration import calibrate, hide_in_turn
from reknit.engine.drawing import draw_gaps
from reknit.engine.encoding import Encoding, fit_bins
from reknit.engine.fitting import Data, fit_network
from reknit.engine.network import DenseTrunk, Masks, Shape, TableNetwork
from reknit.engine.predicting import Calibration, chunks, distributions, run, summarise_cells
from reknit.engine.shared_trunk import Positions, SharedTrunk
from reknit.engine.sizing import recipe_for
from reknit.engine.tilt import Posterior, Terms, Tilt
from reknit.engine.tilt_fitting import fit_tilt
from reknit.engine.training import load_weights, weights_of
from reknit.imputers.methods.base import Draw, Method, Summary, Task
from reknit.table.bins import Bins
from reknit.table.patients import first_rows

MOST_ROWS = 100_000
MOST_CELLS = 5_000_000


class Auto(Method):
    """docs/engine.md explains the design."""

    name = "auto"

    def fit(self, codes: Floats, task: Task, patients: Ints | None = None) -> None:
        self.task = task
        bins = fit_bins(task.columns, codes, task.repeats, patients)
        encoding = self.encoding = Encoding(task.columns, bins)
        rng = np.random.default_rng(task.seed)
        # Shuffled, so that any leading rows are a fair sample.
        sample = rng.permutation(len(codes))[: min(MOST_ROWS, max(1000, MOST_CELLS // len(bins)))]
        gaps = np.isnan(codes) if self.real_gaps is None else self.real_gaps
        codes, scored = codes[sample], _worth_predicting(codes, task, patients)[sample]
        n_features = encoding.n_ordered + sum(encoding.n_classes)
        recipe = recipe_for(
            len(codes), n_features, len(task.repeats.columns) if task.repeats else 0
        )
        rows, known = encoding.rows(codes)
        holder = np.where(scored, rng.random(codes.shape) // recipe.held_out, -1).astype(np.int8)
        scored_cells, holders = (
            torch.from_numpy(part[:, encoding.order]) for part in (scored, holder)
        )
        data = Data(rows, known, scored_cells, encoding.bin_numbers(codes, rows), holders)
        generator = torch.Generator().manual_seed(task.seed)
        sizes = recipe.n_members, recipe.d_hidden, recipe.n_blocks, recipe.dropout, recipe.n_ramps
        network = self._build(Shape(encoding.n_ordered, encoding.n_classes, *sizes), generator)
        on_device = torch.Generator(task.device).manual_seed(task.seed + 1)
        self.history = fit_network(network, encoding, data, recipe, on_device)
        network.requires_grad_(False)
        probes = hide_in_turn(network, data, generator)
        self.calibration, self.held_out = calibrate(
            network,
            encoding,
            data,
            codes[:, encoding.order],
            probes,
            gaps[sample][:, encoding.order],
            rng,
        )
        self.tilt = fit_tilt(network, encoding, self.calibration, data, probes)
        # Columns with fewer gaps are drawn first, which is exact where patients drop out in turn.
        scatter = torch.rand(len(bins), generator=generator) / 20
        self.priority = (~known).float().mean(0) * (task.repeats is None) + scatter
        # In double precision, results do not depend on how rows are batched.
        self.network = network.double()

    def guess(self, codes: Floats) -> Floats:
        return self._summarise(codes, None).guess

    def summarise(self, codes: Floats, level: float) -> Summary:
        return self._summarise(codes, level)

    def draw(self, codes: Floats, draw: Draw) -> Floats:
        seed = np.random.SeedSequence([self.task.seed, draw.number]).generate_state(1)[0]
        tilt = self.tilt.draw(torch.Generator().manual_seed(int(seed)))
        member = self.network.member(draw.number % self.network.shape.n_members)
        return draw_gaps(member, self.encoding, tilt, self.calibration, self.priority, codes, draw)

    def state(self) -> dict[str, Any]:
        def arrays(parts: Any) -> dict[str, Any]:
            return {name: tensor.numpy() for name, tensor in parts._asdict().items()}

        return {
            "bins": [{"low": b.low, "high": b.high, "share": b.share} for b in self.encoding.bins],
            "shape": asdict(self.network.shape),
            "weights": weights_of(self.network),
            "calibration": arrays(self.calibration),
            **{name: arrays(part) for name, part in self.tilt._asdict().items()},
            "priority": self.priority.numpy(),
        }

    def restore(self, state: dict[str, Any], task: Task) -> None:
        def tensors(name: str) -> dict[str, torch.Tensor]:
            return {part: torch.tensor(array) for part, array in state[name].items()}

        self.task = task
        self.encoding = Encoding(
            task.columns, [Bins(b["low"], b["high"], b["share"]) for b in state["bins"]]
        )
        shape = Shape(**state["shape"] | {"n_classes": self.encoding.n_classes})
        self.network = load_weights(
            self._build(shape, torch.Generator()), state["weights"]
        ).double()
        self.calibration = Calibration(**tensors("calibration"))
        models = (Posterior(**tensors(name)) for name in ("centre", "spread"))
        self.tilt = Tilt(Terms(**tensors("terms")), *models)
        self.priority = torch.tensor(state["priority"])

    def _build(self, shape: Shape, generator: torch.Generator) -> TableNetwork:
        if self.task.repeats is None:
            return TableNetwork(shape, DenseTrunk(shape, generator))
        repeats = self.task.repeats.renumbered(np.argsort(self.encoding.order))
        tables = repeats.columns, repeats.neighbours, repeats.sorts, repeats.parts
        return TableNetwork(
            shape, SharedTrunk(shape, Positions(*map(torch.tensor, tables)), generator)
        )

    def _summarise(self, codes: Floats, level: float | None) -> Summary:
        encoding, trust = self.encoding, self.calibration.trust
        results = torch.full((4, *codes.shape), torch.nan, dtype=torch.float64)
        gappy = np.flatnonzero(np.isnan(codes).any(1))
        rows, known = encoding.rows(codes[gappy])
        order = torch.from_numpy(encoding.order)
        with progress.task("Filling", len(gappy)) as advance:
            for part in chunks(*rows.shape):
                gaps = ~known[part]
                outputs = run(self.network, rows[part], Masks.together(known[part]), gaps)
                for cells in distributions(outputs, encoding, self.calibration):
                    spot = torch.from_numpy(gappy[part])[cells.row], order[cells.place]
                    results[:, spot[0], spot[1]] = summarise_cells(cells, encoding, trust, level)
                advance(len(gaps))
        return Summary(*results.numpy())


def _worth_predicting(codes: Floats, task: Task, patients: Ints | None) -> Mask:
    """Known cells, less context and the copies of a patient's one value, which would leak."""
    scored = ~np.isnan(codes) & [column.role != "context" for column in task.columns]
    if patients is not None:
        later = ~np.isin(np.arange(len(codes)), first_rows(patients))
        scored[np.ix_(later, np.array([column.per_patient for column in task.columns]))] = False
    return scored
