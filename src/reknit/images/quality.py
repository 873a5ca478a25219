"""How well images are filled, measured on known pixels that were hidden from the fit."""

from collections.abc import Sequence

import numpy as np

from reknit import scoring
from reknit.arrays import Floats
from reknit.images import tiles
from reknit.images.albums import Album
from reknit.images.exercises import hold_out
from reknit.images.methods.auto import TILE, Auto
from reknit.images.methods.base import ImageMethod, ImageTask
from reknit.images.methods.mean import Mean

MEASURES = ("error", "baseline", "ratio", "coverage", "n_held_out")

Quality = dict[str, list[float]]


def measure(method: ImageMethod, albums: Sequence[Album], task: ImageTask, span: Floats) -> Quality:
    """The `MEASURES` for each pattern of damage, in the images' own units."""
    # With the same seed, these are the pixels that the default method held out as it trained.
    kept, exercises = hold_out(albums, method.size or tiles.fitting_tile(albums, TILE), task.seed)
    plain = Mean()
    plain.fit(kept, task)
    if not isinstance(method, Auto):
        method = type(method)()
        method.fit(kept, task)
    quality = {}
    for name, exercise in exercises.items():
        if isinstance(method, Auto):
            guess, scale = method.predict(exercise.damaged)
            reach = scale * method.misses.reach(0.9)
        else:
            guess, reach = method.guess(exercise.damaged), np.array(np.nan)
        mean = plain.values if plain.size == guess.shape[1:3] else plain.overall
        truth, guess, low, high, mean = (
            (np.broadcast_to(part, guess.shape).clip(0, 1) * span)[exercise.hidden]
            for part in (exercise.truth, guess, guess - reach, guess + reach, mean)
        )
        error, baseline = scoring.rmse(truth, guess), scoring.rmse(truth, mean)
        covered = scoring.coverage(truth, low, high) if isinstance(method, Auto) else np.nan
        ratio = error / baseline if baseline else 1.0
        quality[name] = [error, baseline, ratio, covered, len(truth)]
    return quality
