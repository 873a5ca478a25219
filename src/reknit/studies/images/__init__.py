"""The four experiments of Ben Othman, Niloofar and Ben Yahia (2024), on Fashion-MNIST."""

from reknit.studies.images.experiments import run

__all__ = ["run"]
