"""Turn whatever the caller lists as methods into named imputers."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from sklearn.base import clone

from reknit.errors import ReknitError
from reknit.evaluation.foreign import Foreign
from reknit.imputers.imputer import Imputer
from reknit.imputers.methods import make_method
from reknit.imputers.methods.base import Method
from reknit.table.schema import ColumnSchema, Schema, as_schema

Methods = Iterable[Any] | Mapping[str, Any]


def name_methods(methods: Methods) -> dict[str, Any]:
    """A mapping keeps its names. In a list, a second method of one name is "name 2"."""
    if isinstance(methods, Mapping):
        named = {str(name): method for name, method in methods.items()}
    else:
        named = {}
        for method in [methods] if isinstance(methods, str) or hasattr(methods, "fit") else methods:
            name, number = _name(method), 1
            while (name if number == 1 else f"{name} {number}") in named:
                number += 1
            named[name if number == 1 else f"{name} {number}"] = method
    if not named:
        raise ReknitError("There is no method to compare. Name at least one.")
    for name, method in named.items():
        if isinstance(method, str):
            make_method(method)
        elif not isinstance(method, Method) and not _is_imputer(method):
            raise ReknitError(
                f"The method {name!r} is neither a name nor an imputer. Give an instance with "
                "`fit` and `transform`."
            )
    return named


def _is_imputer(method: Any) -> bool:
    return not isinstance(method, type) and hasattr(method, "fit") and hasattr(method, "transform")


def _name(method: Any) -> str:
    method = method.method if isinstance(method, Imputer) else method
    if isinstance(method, Method):
        return method.name
    return method if isinstance(method, str) else type(method).__name__


def withholding(schema: Schema, target: str | None) -> Schema:
    """`schema`, with the target kept from the methods: it would leak into the fills."""
    if target is None:
        return schema
    entry = replace(schema.columns.get(target, ColumnSchema()), role="ignore")
    return schema.changed(columns={**schema.columns, target: entry})


def make_imputer(
    method: Any, schema: Schema, target: str | None, rounding: bool, seed: int
) -> Imputer:
    """An unfitted imputer. A caller's own `Imputer` keeps its settings."""
    if isinstance(method, Imputer):
        own = schema if method.schema is None else withholding(as_schema(method.schema), target)
        return clone(method).set_params(schema=own)
    method = method if isinstance(method, str | Method) else Foreign(method)
    return Imputer(method, schema, rounding, random_state=seed)


def describe_failure(error: Exception) -> str:
    """Another library's message may quote a patient's data, so only its type is kept."""
    return str(error) if isinstance(error, ReknitError) else f"It raised {type(error).__name__}."
