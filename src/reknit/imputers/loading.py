"""Open a model file as the kind of imputer that saved it."""

import os
from typing import Any

from reknit.errors import ReknitError
from reknit.files.model_file import damaged, read_model
from reknit.images.imputer import ImageImputer
from reknit.imputers.imputer import Imputer

_KINDS: dict[str, Any] = {"images": ImageImputer, "table": Imputer}


def load(path: str | os.PathLike[str]) -> Any:
    """Open a file written by `save`. The imputer gives the same results as the one saved."""
    kind, state = read_model(path)
    try:
        return _KINDS[kind].from_state(state)
    except ReknitError:
        raise
    except (KeyError, IndexError, TypeError, ValueError, RuntimeError, AttributeError):
        raise damaged(path) from None
