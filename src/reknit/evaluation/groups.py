"""Groups of columns that are scored together."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from reknit.errors import ReknitError, nearest
from reknit.table.plan import Plan

Groups = Mapping[str, str | Iterable[str]]


def resolve_groups(groups: Groups | None, plan: Plan) -> dict[str, set[str]]:
    """Each group's columns, from names and patterns such as "pd_*". By default, one per kind."""
    resolved: dict[str, set[str]] = {}
    if groups is None:
        for column in plan.columns:
            resolved.setdefault(column.kind, set()).add(column.name)
        return resolved
    if not isinstance(groups, Mapping):
        raise ReknitError('Give column groups as names with columns, such as {"depth": "pd_*"}.')
    for group, patterns in groups.items():
        for pattern in map(str, [patterns] if isinstance(patterns, str) else patterns):
            exact = {pattern} & set(plan.names)
            if not (found := exact or {name for name in plan.names if fnmatchcase(name, pattern)}):
                raise ReknitError(
                    f"In the group {group!r}, no column matches {pattern!r}. "
                    f"{nearest(pattern, plan.names)}"
                )
            resolved.setdefault(str(group), set()).update(found)
    return resolved
