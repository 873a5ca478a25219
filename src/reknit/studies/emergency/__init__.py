"""The emergency paper's experiment."""

from reknit.studies.emergency.study import run

__all__ = ["run"]
