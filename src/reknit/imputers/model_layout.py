"""What a table's model file holds, key by key. Users' files depend on every name here.

A structure and a method add their own entries, through `state`.
"""

from typing import Any, NamedTuple

import pandas as pd

from reknit.engine.training import History
from reknit.imputers.migrations import upgrade
from reknit.table.column import Column, Usual
from reknit.table.discretion import discreet_suspects
from reknit.table.plan import Plan
from reknit.table.schema import Schema, as_schema
from reknit.table.structures import structures
from reknit.trials.trial import Trial

# Each entry of a saved column, with the `Column` field that it holds.
_COLUMN = {
    "name": "name",
    "kind": "kind",
    "reason": "reason",
    "role": "role",
    "levels": "levels",
    "step": "step",
    "least": "least",
    "most": "most",
    "seen": "seen",
    "missing": "missing",
    "not_applicable": "not_applicable",
    "per_patient": "per_patient",
    "usual": "usual",
    "per_cluster": "per_cluster",
    "left": "left",
    "by_mode": "by_mode",
    "placeholders": "placeholders",
    "units": "units",
    "limits": "limits",
    "pair": "pair",
    "date_format": "date_format",
    "withheld": "withheld",
}


class SavedImputer(NamedTuple):
    method: str
    fitted: dict[str, Any] | None  # the method's state, unless no column is modelled
    schema: Schema
    rounding: bool
    seed: int
    named: bool  # whether the fitted table had column names
    n_rows: int
    plan: Plan
    columns: pd.DataFrame
    broken_rules: dict[str, int]
    assessments: dict[str, dict[str, Any]]
    history: History | None
    trial: Trial | None


def to_state(saved: SavedImputer) -> dict[str, Any]:
    plan = saved.plan.discreet(saved.schema)
    suspects = list(map(discreet_suspects, plan.columns, saved.columns["suspects"]))
    return {
        "method": saved.method,
        "fitted": saved.fitted,
        "schema": saved.schema.to_dict(),
        "rounding": saved.rounding,
        "seed": saved.seed,
        "named": saved.named,
        "n_rows": saved.n_rows,
        "plan": _plan_state(plan),
        "columns": saved.columns.to_dict("list") | {"suspects": suspects},
        "broken_rules": saved.broken_rules,
        "assessments": saved.assessments,
        "history": saved.history and saved.history.state(),
        "trial": saved.trial and saved.trial.state(),
    }


def from_state(state: dict[str, Any]) -> SavedImputer:
    upgrade(state)
    plan = _plan(state["plan"])
    described = state["columns"] | {"suspects": list(map(dict, state["columns"]["suspects"]))}
    return SavedImputer(
        state["method"],
        state["fitted"],
        as_schema(state["schema"]),
        state["rounding"],
        state["seed"],
        state["named"],
        state["n_rows"],
        plan,
        pd.DataFrame(described, index=pd.Index(plan.names, name="column")),
        state["broken_rules"],
        state["assessments"],
        state["history"] and History.restore(state["history"]),
        state["trial"] and Trial.restore(state["trial"]),
    )


def _plan_state(plan: Plan) -> dict[str, Any]:
    return {
        "columns": [
            {key: getattr(column, field) for key, field in _COLUMN.items()}
            for column in plan.columns
        ],
        "constraints": plan.constraints,
        "equals": plan.equals,
        "applies_if": plan.applies_if,
        "inferred": plan.inferred,
        "missing_if": plan.missing_if,
        "relations": plan.relations,
        **plan.structure.state(),
    }


def _plan(state: dict[str, Any]) -> Plan:
    def column(entries: dict[str, Any]) -> Column:
        fields: dict[str, Any] = {
            _COLUMN[key]: tuple(value) if isinstance(value, list) else value
            for key, value in entries.items()
        }
        fields["usual"] = fields["usual"] and Usual(*fields["usual"])
        for name in ("placeholders", "limits"):
            fields[name] = tuple(map(tuple, fields[name]))
        return Column(**fields)

    return Plan(
        tuple(map(column, state["columns"])),
        next(filter(None, (kind.restore(state) for kind in structures()))),
        tuple(state["constraints"]),
        state["equals"],
        state["applies_if"],
        tuple(state["inferred"]),
        tuple(state["relations"]),
        missing_if=state["missing_if"],
    )
