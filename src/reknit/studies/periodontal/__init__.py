"""The periodontal paper's experiments."""

from reknit.studies.periodontal.study import run

__all__ = ["run"]
