"""A delta is added to numbers after they are drawn, so every delta can share the same draws."""

from copy import copy
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, cast

from reknit.arrays import Floats

if TYPE_CHECKING:
    from reknit.imputers.imputer import Imputer
    from reknit.imputers.methods.base import Draw, Method


class _Remembering:
    def __init__(self, method: "Method") -> None:
        self._method = method
        self._drawn: dict[tuple[int, bytes], Floats] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._method, name)

    def draw(self, codes: Floats, request: "Draw") -> Floats:
        if request.log_odds:
            return self._method.draw(codes, request)
        asked = b"".join(part.tobytes() for part in (codes, request.wanted, request.uniform))
        key = request.number, blake2b(asked).digest()
        if key not in self._drawn:
            self._drawn[key] = self._method.draw(codes, request)[request.wanted]
        drawn = codes.copy()
        drawn[request.wanted] = self._drawn[key]
        return drawn


def remembering(imputer: "Imputer") -> "Imputer":
    """A fitted imputer with the same results, whose method works out each draw once."""
    twin = copy(imputer)
    if imputer.fitted_method_ is not None:
        twin.fitted_method_ = cast("Method", _Remembering(imputer.fitted_method_))
    return twin
