"""A REDCap data dictionary as a schema."""

import graphlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from reknit.errors import ReknitError
from reknit.files.reading import ReadOptions
from reknit.files.records import find_dialect, read_records
from reknit.files.redcap_logic import EVENT, as_code, checkbox_column, translate
from reknit.table import spelling
from reknit.table.column import Column
from reknit.table.expressions import Expression
from reknit.table.kinds import infer_column
from reknit.table.rules import Rules
from reknit.table.schema import PASSED_KINDS, ColumnSchema, Schema
from reknit.table.spelling import Level

INSTRUMENT = "redcap_repeat_instrument"
_BOOKKEEPING = re.compile(r"redcap_(repeat_instance|survey_identifier)|(\w+)_(complete|timestamp)")
_FIXED_CHOICES = {"yesno": "0, No | 1, Yes", "truefalse": "0, False | 1, True"}
_SKIPS_BLANKS = re.compile(r"\b(sum|mean|min|max)\(| if ")


class Field(NamedTuple):
    name: str
    form: str
    type: str
    choices: str  # or the calculation
    validation: str
    least: str
    most: str
    identifier: str
    branching: str


# How each heading starts, in a downloaded dictionary or in the API's, without its punctuation.
_HEADINGS = (
    *("variable|fieldname", "formname", "fieldtype", "choices|selectchoices", "textvalidationtype"),
    *("textvalidationmin", "textvalidationmax", "identifier", "branching"),
)


def read_dictionary(path: Path, table: pd.DataFrame) -> tuple[Schema, list[str]]:
    """The schema for this export, and a sentence on each entry that could not be used."""
    fields = _fields(path)
    owners = {name: field for field in fields for name in _columns_of(field) if name in table}
    if not owners:
        raise ReknitError(
            f"No field of {path} is a column of the table. Export the project's data with "
            "variable names as headers (the raw format), and use its own dictionary."
        )
    unused: list[str] = []
    entries, exported, columns = _bookkeeping(table, {f.form for f in fields}, owners), {}, []
    for name in table.columns:
        cells = table[name]
        if (field := owners.get(name)) is not None:
            exported[name] = _levels(field, cells)
            entries[name] = _entry(field, exported[name], is_key=field is fields[0])
        try:
            columns.append(infer_column(name, cells, ColumnSchema(**entries.get(name, {}))))
        except ReknitError:
            unused.append(
                f"The cells of {name!r} do not fit its type or range, which were not used."
            )
            entries[name] = {}
            columns.append(infer_column(name, cells, ColumnSchema()))
    rules = _RuleMaker(table, columns, exported, owners, {})
    for name, field in owners.items():
        if entries[name].get("kind") in PASSED_KINDS:
            continue
        calculation = field.choices if field.type == "calc" else ""
        # REDCap exports 0 for a hidden checkbox, which is no sign that its question was asked.
        is_settled = field.type == "checkbox" and not _lacks_answers(table, name, owners)
        branching = "" if is_settled else field.branching
        for key, logic in (("equals", calculation), ("applies_if", branching)):
            try:
                entries[name] |= {key: rules.make(name, key, logic)} if logic else {}
            except ReknitError as error:
                entries[name]["role"] = "predictor"
                what = "calculation" if key == "equals" else "branching logic"
                unused.append(
                    f"Could not use the {what} of {field.name!r}, so its gaps stay empty: "
                    f"{' '.join(logic.split())[:120]}. {error}"
                )
    for name, condition in _where_asked(table, owners):
        if entries[name].get("kind") not in PASSED_KINDS:
            branching = entries[name].get("applies_if", "")
            entries[name]["applies_if"] = (
                f"({condition}) and ({branching})" if branching else condition
            )
    has_visits = {EVENT, INSTRUMENT} & set(table.columns) and fields[0].name in table
    schema = Schema(
        {n: e for n, e in entries.items() if e}, group=fields[0].name if has_visits else None
    )
    return schema, list(dict.fromkeys(unused))


def _fields(path: Path) -> list[Field]:
    records = read_records(path, find_dialect(path, ReadOptions()))
    header, *rows = [row for chunk in records for row in chunk["cells"].to_pylist()] or [[]]
    headings = [re.sub("[^a-z]", "", heading.lower()) for heading in header]
    slots = [next((s for s, h in enumerate(headings) if re.match(p, h)), None) for p in _HEADINGS]
    if None in slots[:3]:
        raise ReknitError(
            f"{path} is not a REDCap data dictionary: it lacks the columns for field name, form "
            "name and field type. Give one, or a schema whose name ends in .toml."
        )
    fields = (Field(*(dict(enumerate(row)).get(s, "").strip() for s in slots)) for row in rows)  # type: ignore[arg-type]
    return [field for field in fields if field.name]


def _choices(field: Field) -> dict[str, str]:
    if field.type not in ("radio", "dropdown", "checkbox", *_FIXED_CHOICES):
        return {}
    listed = _FIXED_CHOICES.get(field.type, field.choices)
    pairs = (choice.partition(",") for choice in listed.split("|"))
    return {code.strip(): label.strip() for code, _, label in pairs if code.strip()}


def _columns_of(field: Field) -> list[str]:
    if field.type != "checkbox":
        return [field.name]
    return [checkbox_column(field.name, code) for code in _choices(field)]


def _levels(field: Field, cells: "pd.Series[Any]") -> dict[str, Level]:
    """By code, the level as this export spells it: the code itself, or its label."""
    choices = {"0": "Unchecked", "1": "Checked"} if field.type == "checkbox" else _choices(field)
    if not choices:
        return {}
    recorded = {spelling.loose_key(cell) for cell in cells.dropna().unique()}
    coded = {spelling.exact_key(code): as_code(code) for code in choices}
    if recorded and recorded <= {"true", "false"} and set(coded) == {"0", "1"}:
        return {"0": False, "1": True}
    n_labels, n_codes = (
        len(recorded & set(map(spelling.loose_key, texts))) for texts in (choices.values(), choices)
    )
    labelled = n_labels > n_codes and len(set(choices.values())) == len(choices)
    return dict(zip(coded, choices.values(), strict=False)) if labelled else coded


def _entry(field: Field, levels: dict[str, Level], is_key: bool) -> dict[str, Any]:
    is_contact = re.match("email|phone|zipcode|postalcode|ssn|mrn", field.validation)
    if is_key or field.identifier.lower() == "y" or field.type == "file" or is_contact:
        return {"kind": "identifier"}
    if field.type == "notes":
        return {"kind": "text"}
    if levels:
        counted = all(spelling.as_number(label) is not None for label in _choices(field).values())
        kind = "binary" if len(levels) == 2 else "ordinal" if counted else "nominal"
        return {"kind": kind, "levels": list(levels.values())}
    entry: dict[str, Any] = {}
    if field.type == "slider":
        entry = {"kind": "whole", "min": 0, "max": 100}
    elif typed := re.match(r"(integer|number|date|time$)(?:_(\d)dp)?", field.validation):
        entry = {"kind": {"integer": "whole", "number": "continuous"}.get(typed[1], typed[1])}
        entry |= {"decimals": int(typed[2])} if typed[2] else {}
    for key, text in (("min", field.least), ("max", field.most)):
        # Bounds such as `today` move, and rule out nothing in past data.
        if entry and text[:1] and text[0] in "-+.0123456789":
            entry[key] = as_code(text.replace(",", "."))
    return entry


def _bookkeeping(
    table: pd.DataFrame, forms: set[str], owners: dict[str, Field]
) -> dict[str, dict[str, Any]]:
    """Entries for the columns that REDCap adds. None of them is a measurement to fill."""
    entries: dict[str, dict[str, Any]] = {}
    for name in table.columns.difference(list(owners), sort=False):
        if name in (EVENT, INSTRUMENT, "redcap_data_access_group"):
            entries[name] = {"kind": "nominal", "role": "predictor"}
        elif (added := _BOOKKEEPING.fullmatch(name)) and (added[1] or added[2] in forms):
            entries[name] = {"role": "ignore"}
    return entries


def _has_form(table: pd.DataFrame, form: str, owners: dict[str, Field]) -> "pd.Series[bool]":
    # The record's number stands in every row, whichever form it belongs to.
    names = [name for name, field in list(owners.items())[1:] if field.form == form]
    return table.filter([*names, f"{form}_complete"]).notna().any(axis=1)


def _lacks_answers(table: pd.DataFrame, name: str, owners: dict[str, Field]) -> bool:
    return bool((table[name].isna() & _has_form(table, owners[name].form, owners)).any())


def _where_asked(table: pd.DataFrame, owners: dict[str, Field]) -> Iterator[tuple[str, str]]:
    """For each column, a condition that holds in the events and instruments that have its form."""
    gates = [gate for gate in (EVENT, INSTRUMENT) if gate in table and table[gate].notna().any()]
    for form in dict.fromkeys(field.form for field in owners.values()) if gates else ():
        names = [name for name, field in owners.items() if field.form == form]
        rows = table.loc[_has_form(table, form, owners), gates]
        conditions = [
            _among(gate, rows[gate])
            for gate in gates
            if set(rows[gate].fillna("")) != set(table[gate].fillna(""))
        ]
        if conditions and len(rows):
            yield from ((name, " and ".join(conditions)) for name in names)


def _among(gate: str, cells: "pd.Series[Any]") -> str:
    labels = json.dumps(cells.dropna().unique().tolist(), ensure_ascii=False)
    if not cells.isna().any():
        return f"{gate} in {labels}"
    return f"missing({gate})" if labels == "[]" else f"(missing({gate}) or {gate} in {labels})"


class _RuleMaker(NamedTuple):
    """Translates each expression, and checks it against the table and the rules before it."""

    table: pd.DataFrame
    columns: list[Column]
    exported: dict[str, dict[str, Level]]
    owners: dict[str, Field]
    needs: dict[str, set[str]]

    def make(self, name: str, key: str, logic: str) -> str:
        text = translate(logic, self.exported)
        try:
            reads = [self.columns[place].name for place in Expression(text, self.columns).reads]
        except ReknitError as error:
            raise ReknitError(
                re.sub(r"^The expression (['\"]).*?(?<!\\)\1", "It", str(error))
            ) from None
        Rules(self.columns, (), *(({name: text}, {}) if key == "equals" else ({}, {name: text})))
        needs = {*self.needs.get(name, ()), *reads}
        try:
            graphlib.TopologicalSorter(self.needs | {name: needs}).prepare()
        except graphlib.CycleError:
            raise ReknitError("It forms a cycle with other fields.") from None
        forms = {self.owners[n].form for n in (name, *reads) if n in self.owners}
        if len(forms) > 1 and forms & set(self.table.get(INSTRUMENT, ())):
            raise ReknitError("It refers to a field that the export holds in another row.")
        partial = self.table[name].notna() & self.table[reads].isna().any(axis=1)
        if key == "equals" and _SKIPS_BLANKS.search(text) and np.any(partial):
            raise ReknitError(
                "REDCap skipped blank inputs, so its results do not hold once those are filled."
            )
        self.needs[name] = needs
        return text
