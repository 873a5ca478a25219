"""Open a model file as the kind of imputer that saved it."""

import os
from pkgutil import resolve_name
from typing import Any

from reknit.errors import ReknitError
from reknit.files.model_file import damaged, read_model


def load(path: str | os.PathLike[str]) -> Any:
    """Open a file written by `save`. The imputer gives the same results as the one saved."""
    return load_as(path, table="reknit:Imputer")


def load_as(path: str | os.PathLike[str], table: str) -> Any:
    """Classes go by name, so that only the libraries of the file's own kind are imported."""
    classes, (kind, state) = {"images": "reknit:ImageImputer", "table": table}, read_model(path)
    try:
        return resolve_name(classes[kind]).from_state(state)
    except ReknitError:
        raise
    except (KeyError, IndexError, TypeError, ValueError, RuntimeError, AttributeError):
        raise damaged(path) from None
