"""Open a model file as the kind of imputer that saved it."""

import os
from pkgutil import resolve_name
from typing import Any

from reknit.errors import ReknitError
from reknit.files.model_file import damaged, read_model

# By name, so that a table does not wait for the libraries of images.
_KINDS = {"images": "reknit:ImageImputer", "table": "reknit:Imputer"}


def load(path: str | os.PathLike[str]) -> Any:
    """Open a file written by `save`. The imputer gives the same results as the one saved."""
    kind, state = read_model(path)
    try:
        return resolve_name(_KINDS[kind]).from_state(state)
    except ReknitError:
        raise
    except (KeyError, IndexError, TypeError, ValueError, RuntimeError, AttributeError):
        raise damaged(path) from None
