"""The image methods on Fashion-MNIST: error, coverage, speed, and the paper's accuracy.

    python benchmarks/images.py [--model FILE] [--data FOLDER] [--only PART]

The default model is trained on the 60,000 training images, or read from FILE if that exists and
saved there if not. Times are CPU time. The exit status is 1 if a target is missed.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from time import process_time

import numpy as np
from sklearn.impute import KNNImputer

import reknit
from reknit import scoring
from reknit.amputation import MECHANISMS
from reknit.arrays import Mask
from reknit.images.masks import ampute_images
from reknit.studies.images.fashion import Dataset, Protocol, load_dataset

N_TEST = 2000
N_TIMED_KNN = 20  # of each mask
N_DRAWN = 200
# The pattern, its rate, and the most RMSE allowed.
MASKS = {
    "50% of pixels": ("scattered", 0.5, 0.087),
    "90% of pixels": ("scattered", 0.9, 0.129),
    "14 x 14 block": ("block", 0.25, 0.145),
    "30% in stripes": ("stripes", 0.3, np.inf),
}
LEAST_GAIN = 0.05
LEAST_SPEEDUP = 10
LEAST_ACCURACY = 0.82

Verdicts = Iterator[tuple[str, bool]]


def timed(function: Callable[..., object], *arguments: object) -> tuple[object, float]:
    start = process_time()
    return function(*arguments), process_time() - start


def default_model(data: Dataset, path: Path | None) -> reknit.ImageImputer:
    if path and path.exists():
        return reknit.load(path)
    model, seconds = timed(reknit.ImageImputer().fit, data.train)
    print(f"Trained {model.history_.steps[-1]} steps in {seconds:.0f} CPU seconds", flush=True)
    if path:
        model.save(path)
    return model


def roughness(images: np.ndarray, mask: Mask) -> float:
    """The RMS step between neighbouring hidden pixels. White noise in a draw would raise it."""
    both = mask[:, 1:] & mask[:, :-1]
    return scoring.rmse(images[:, 1:][both], images[:, :-1][both])


def default_part(data: Dataset, path: Path | None) -> Verdicts:
    model, test = default_model(data, path), data.test[:N_TEST]
    peers = {name: reknit.ImageImputer(name).fit(data.train) for name in ("gaussian", "knn")}
    reference = KNNImputer(n_neighbors=3).fit(data.train.reshape(len(data.train), -1))
    for name, (pattern, rate, most) in MASKS.items():
        mask = ampute_images(test[..., None], pattern, rate)
        damaged = np.where(mask, np.nan, test)
        (filled, low, high), seconds = timed(model.fill, damaged)
        error = scoring.rmse(test[mask], filled[mask])
        others = {k: scoring.rmse(test[mask], p.transform(damaged)[mask]) for k, p in peers.items()}
        gain = 1 - error / min(others.values())
        yield (
            f"{name}: RMSE {error:.4f}, {gain:.1%} below the better of Gaussian "
            f"{others['gaussian']:.4f} and KNN {others['knn']:.4f}",
            error <= most and gain >= LEAST_GAIN,
        )
        _, slow = timed(reference.transform, damaged[:N_TIMED_KNN].reshape(N_TIMED_KNN, -1))
        ours, theirs = 1000 * seconds / len(test), 1000 * slow / N_TIMED_KNN
        yield (
            f"  {ours:.2f} ms an image, KNNImputer {theirs:.0f}: {theirs / ours:.0f} times as fast",
            theirs / ours >= LEAST_SPEEDUP,
        )
        covered = [
            scoring.coverage(test[where], low[where], high[where])
            for where in (mask, mask & (test > 0))
        ]
        print("  90% intervals cover {:.3f}, and {:.3f} off the background".format(*covered))
        (drawn,) = model.sample(damaged[:N_DRAWN], 1)
        steps = [roughness(each[:N_DRAWN], mask[:N_DRAWN]) for each in (test, drawn, filled)]
        print("  roughness of truth {:.3f}, a draw {:.3f}, the guess {:.3f}".format(*steps))


def generation_part(data: Dataset) -> Verdicts:
    protocol = Protocol(data, seed=0)
    for mechanism in MECHANISMS:
        accuracy = protocol.accuracy_after(
            protocol.train_generation(mechanism, 0.9), mechanism, 0.9
        )
        yield f"generation, {mechanism} at 90%: accuracy {accuracy:.4f}", accuracy >= LEAST_ACCURACY


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--only", choices=["default", "generation"])
    options = parser.parse_args()
    data = load_dataset(options.data)
    parts = {"default": default_part(data, options.model), "generation": generation_part(data)}
    missed = False
    for part in [options.only] if options.only else parts:
        for line, met in parts[part]:
            print(line if met else f"{line}  MISSED", flush=True)
            missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
