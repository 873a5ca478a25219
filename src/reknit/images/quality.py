"""How well images are filled, measured on recorded pixels that were hidden from the fit."""

from collections.abc import Sequence

import numpy as np

from reknit import scoring
from reknit.arrays import Floats
from reknit.images import tiles
from reknit.images.albums import Album
from reknit.images.exercises import Attempt, hold_out
from reknit.images.methods.base import ImageMethod, ImageTask, Quality
from reknit.images.methods.mean import Mean

MEASURES = ("error", "baseline", "ratio", "coverage", "n_held_out")
TILE = 32


def score(attempts: Sequence[Attempt], plain: Album, span: Floats, reach: float) -> list[float]:
    """The `MEASURES` in the images' own units, beside the fill `plain`."""
    parts = []
    for truth, hidden, mean, scale in attempts:
        layers = truth, mean, mean - reach * scale, mean + reach * scale, plain
        shares = np.broadcast_to(span / span.max(), truth.shape)[hidden]
        parts.append([np.broadcast_to(a, truth.shape)[hidden].clip(0, 1) * shares for a in layers])
    truth, guess, low, high, plain = np.concatenate(parts, 1)
    error, baseline = (scoring.rmse(truth, fill) * span.max() for fill in (guess, plain))
    covered = np.nan if np.isnan(reach) else scoring.coverage(truth, low, high)
    return [error, baseline, error / baseline if baseline else 1.0, covered, len(truth)]


def measure(method: ImageMethod, albums: Sequence[Album], task: ImageTask) -> Quality:
    """Fit the method again, without some tiles. The default measures itself as it is fitted."""
    kept, exercises = hold_out(albums, method.size or tiles.fitting_tile(albums, TILE), task.seed)
    method, plain = type(method)(), Mean()
    for each in (method, plain):
        each.fit(kept, task)
    quality = {}
    for name, exercise in exercises.items():
        guess = method.guess(exercise.damaged)
        mean = plain.values if plain.size == guess.shape[1:3] else plain.overall
        quality[name] = score([Attempt(*exercise, guess, guess)], mean, task.span, np.nan)
    return quality
