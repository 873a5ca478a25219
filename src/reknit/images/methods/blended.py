"""The default for pictures and volumes of any size: a learnt blend of many interpolations.

Three networks learn to weigh the proposals. Each is blind to a third of every picture, where it is
checked, so the intervals and the measured quality rest on pixels that it never learnt from.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from reknit.arrays import Mask
from reknit.images import tiles
from reknit.images.albums import Album
from reknit.images.blend import N_MEMBERS, Lesson, fit_members
from reknit.images.exercises import LIKE_THE_GAPS, Attempt
from reknit.images.interpolation import interpolate
from reknit.images.methods.auto import Auto
from reknit.images.methods.base import ImageTask, Standard
from reknit.images.pieces import exercises_on_pieces
from reknit.images.proposals import Planes, Proposals, propose
from reknit.images.quality import score
from reknit.images.uncertainty import Misses
from reknit.images.volumes import AXES

STEPS = 300
GAPS_PER_EXERCISE = 4000
LONGEST_TILE, OVERLAP = 1024, 0.25


class Blended(Auto):
    members: nn.ModuleList
    from_others: Album  # (channels, channels): column c predicts channel c from the rest

    def fit(self, albums: Sequence[Album], task: ImageTask) -> None:
        rng = np.random.default_rng(task.seed)
        self.standard = Standard.of(albums)
        self.from_others = self._regress_channels(albums, rng)
        views = [
            album.transpose(axes)
            for album, volume in zip(albums, task.volumes, strict=True)
            for axes in (AXES if volume else AXES[:1])
        ]
        asked, lessons = [], []
        for name, exercise, folds in exercises_on_pieces(views, N_MEMBERS, rng):
            share = GAPS_PER_EXERCISE / exercise.hidden.sum()
            wanted = exercise.hidden & (rng.random((*folds.shape, 1)) < share)
            batches = propose(self._layers(exercise.damaged), _planes(wanted))
            truth = (exercise.truth - self.standard.centre) / self.standard.spread
            answers = (np.broadcast_to(part, wanted.shape) for part in (truth, folds[..., None]))
            proposals = Proposals(*map(torch.cat, zip(*batches, strict=True)))
            picked = (torch.from_numpy(_planes(part)[_planes(wanted)]) for part in answers)
            lessons.append(Lesson(proposals, *picked))
            asked.append((name, exercise.truth, wanted))
        self.members, self.history = fit_members(lessons, task.steps or STEPS, task.seed)

        attempts: dict[str, list[Attempt]] = {}
        for (name, truth, wanted), lesson in zip(asked, lessons, strict=True):
            results = np.zeros((*_planes(wanted).shape, 2), np.float32)
            results[_planes(wanted)] = lesson.unseen_results(self.members).numpy()
            attempt = Attempt(truth, wanted, *self._as_albums(results))
            attempts.setdefault(name, []).append(attempt)
        telling = attempts.get(LIKE_THE_GAPS) or [a for own in attempts.values() for a in own]
        self.misses = Misses.measure(telling, albums, task.seed).allowing_for_luck(telling)
        self.quality = {
            name: score(own, self.standard.centre, task.span, self.misses.reach(0.9))
            for name, own in attempts.items()
        }

    def _regress_channels(self, albums: Sequence[Album], rng: np.random.Generator) -> Album:
        pixels = tiles.random_tiles(albums, (1, 1), 20_000, rng)[:, 0, 0]
        pixels = (pixels[~np.isnan(pixels).any(1)] - self.standard.centre) / self.standard.spread
        ridge = np.eye(pixels.shape[1]) * (1 + len(pixels) / 1000)
        precision = np.linalg.inv(pixels.T @ pixels + ridge)
        return (np.eye(len(ridge)) - precision / precision.diagonal()).astype(np.float32)

    def _layers(self, images: Album) -> Planes:
        """What `propose` starts from. It spans the whole picture, so it reaches into any hole."""
        values, visible = self.standard.tensors(images)
        smooth = hinted = interpolate(values, visible)
        others = (visible.sum(1, keepdim=True) - visible) / max(visible.shape[1] - 1, 1)
        if (others > visible).any():
            hint = torch.einsum("nchw,cd->ndhw", smooth, torch.tensor(self.from_others))
            hinted = torch.where(others > 0, hint + interpolate(values - hint, visible), smooth)
        return torch.stack([smooth, hinted, others, 1 - visible], 4).flatten(0, 1).numpy()

    def predict(self, images: Album, wanted: Mask) -> tuple[Album, Album]:
        blank = np.all(np.isnan(images), (1, 2, 3))
        marks = _planes(wanted & ~blank[:, None, None, None])[..., None]
        results = np.zeros((*marks.shape[:3], 2), np.float32)
        if marks.any():
            tile = _tile_side(images.shape[1]), _tile_side(images.shape[2])
            layers = np.concatenate([self._layers(images), marks], 3)
            results = tiles.by_tiles(self._weigh, layers, marks, tile, OVERLAP)
        mean, miss = self._as_albums(results)
        miss[blank] = self.misses.drift[-1]
        return mean, miss

    def _weigh(self, layers: Planes) -> Planes:
        """Tiles of `_layers`, with one more layer that marks the wanted gaps."""
        wanted = layers[..., -1] > 0
        results = np.zeros((*wanted.shape, 2), np.float32)
        batches = propose(layers[..., :-1], wanted)
        sums = [sum(member(batch)[:, :2] for member in self.members) for batch in batches]
        results[wanted] = np.concatenate(sums) / len(self.members)
        return results

    def _as_albums(self, results: Planes) -> tuple[Album, Album]:
        """Standardised (planes, height, width, 2) as the albums of the mean and of the miss."""
        centre, spread = self.standard.centre, self.standard.spread
        mean, miss = results.reshape(-1, len(centre), *results.shape[1:]).transpose(4, 0, 2, 3, 1)
        return mean * spread + centre, miss * spread


def _planes(album: NDArray[Any]) -> NDArray[Any]:
    return np.moveaxis(album, 3, 1).reshape(-1, *album.shape[1:3])


def _tile_side(length: int) -> int:
    """The side of the fewest tiles that span `length`."""
    n_more = math.ceil(max(length - LONGEST_TILE, 0) / (LONGEST_TILE * (1 - OVERLAP)))
    return math.ceil(length / (1 + n_more * (1 - OVERLAP))) + n_more
