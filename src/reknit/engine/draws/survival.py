"""Find a follow-up time and its event, so that the time is not taken for a measurement."""

import re
from collections.abc import Sequence

from reknit.table.column import Column
from reknit.table.expressions import quote_name

MOST_COVARIATES = 30
MOST_LEVELS = 10
_TIME = re.compile(
    r"time|days?\b|weeks|months|\byears\b|follow|\bfu\b|surv|\b(os|p?[dr]?fs|tte?)\b"
)
_EVENT = re.compile(r"event|status|death|died|dead|deceased|relaps|recurr|progress|fail")
_CENSORED = re.compile(r"\bcens|\bcnsr|\balive")


def survival_formula(columns: Sequence[Column]) -> str | None:
    """A Cox model on the other columns. A wrong guess costs little: it only adds to each model."""
    words = {column.name: _words(column.name) for column in columns}
    times = [
        column.name
        for column in columns
        if column.kind in ("continuous", "whole", "duration") and column.seen[0] >= 0
        if _TIME.search(words[column.name]) and "age" not in words[column.name].split()
    ]
    events = {
        column.name: f"{quote_name(column.name)} == 0" if censored else quote_name(column.name)
        for column in columns
        if column.kind == "binary"
        if (censored := _CENSORED.search(words[column.name])) or _EVENT.search(words[column.name])
    }
    if not (times and events):
        return None
    # Among several, those whose names share a word or that stand side by side belong together.
    places = {name: place for place, name in enumerate(words)}
    time, event = min(
        ((time, event) for time in times for event in events),
        key=lambda pair: (
            -len(set(words[pair[0]].split()) & set(words[pair[1]].split())),
            abs(places[pair[0]] - places[pair[1]]),
        ),
    )
    covariates = [
        quote_name(column.name)
        for column in columns
        if column.name not in (time, event) and len(column.levels) <= MOST_LEVELS
    ]
    if not 0 < len(covariates) <= MOST_COVARIATES:
        return None
    return f"Surv({quote_name(time)}, {events[event]}) ~ {' + '.join(covariates)}"


def _words(name: str) -> str:
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()
