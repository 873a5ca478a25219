"""Fashion-MNIST, and the classifier that judges filled images."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from reknit.arrays import Ints
from reknit.errors import ReknitError
from reknit.images.files.collection import decoding
from reknit.images.files.formats import load_idx
from reknit.images.stacks import Stack

DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")
NAMES = (
    *("train-images-idx3-ubyte", "train-labels-idx1-ubyte"),
    *("t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"),
)
N_VOTERS = 5


@dataclass(frozen=True)
class Dataset:
    """Images are (n, height, width), from 0 to 1."""

    train: Stack
    train_labels: Ints
    test: Stack
    test_labels: Ints

    def first(self, n_train: int, n_test: int) -> "Dataset":
        return Dataset(
            self.train[:n_train],
            self.train_labels[:n_train],
            self.test[:n_test],
            self.test_labels[:n_test],
        )

    def classify(self, images: Stack) -> Ints:
        """The vote of the five nearest undamaged training images; a tie goes to the lower label."""
        known = torch.from_numpy(self.train).flatten(1)
        sizes, labels = known.square().sum(1), torch.from_numpy(self.train_labels)
        votes = []
        for batch in torch.from_numpy(images).flatten(1).split(250):
            distances = torch.addmm(sizes, batch, known.T, alpha=-2)
            nearest = labels[distances.topk(N_VOTERS, largest=False).indices]
            votes.append(torch.nn.functional.one_hot(nearest).sum(1).argmax(1))
        return torch.cat(votes).numpy()


def load_dataset(folder: Path | None = None) -> Dataset:
    """Read four IDX files under Fashion-MNIST's names, compressed or not."""
    folder = Path(folder or DEBIAN_FOLDER)
    arrays = []
    for name in NAMES:
        found = [path for path in (folder / name, folder / f"{name}.gz") if path.is_file()]
        if not found:
            raise ReknitError(
                f"Fashion-MNIST was not found: {folder} has no {name}.gz. On Debian or Ubuntu, run "
                "`sudo apt install dataset-fashion-mnist`. Elsewhere, download the four .gz files "
                "from https://github.com/zalandoresearch/fashion-mnist and give their folder as "
                "--data."
            )
        with decoding(found[0]):
            arrays.append(load_idx(found[0]))
    train, train_labels, test, test_labels = arrays
    if (
        train.ndim != 3
        or test.shape[1:] != train.shape[1:]
        or (train_labels.shape, test_labels.shape) != (train.shape[:1], test.shape[:1])
        or min(len(train), len(test)) < 10
    ):
        raise ReknitError(
            f"The files in {folder} do not belong together. They must hold ten or more grey images "
            "of one size each, and a label for every image."
        )
    top = np.float32(train.max())
    return Dataset(
        (train / top).astype(np.float32),
        train_labels.astype(np.int64),
        (test / top).astype(np.float32),
        test_labels.astype(np.int64),
    )
