"""What keeps one patient from showing through a report's aggregates."""

import re

import numpy as np

from reknit.arrays import Ints
from reknit.table.identifiers import names_a_key
from reknit.table.patients import number_patients
from reknit.table.view import View

FEWEST_PATIENTS = 5  # behind any label, bar, pattern or point that is shown

_DATE = re.compile(r'"(\d{4})-\d\d-\d\d[^"]*"')


def patient_numbers(view: View) -> Ints:
    """Each row's patient, counted from 0. A repeated key counts even if no schema declares it."""
    keys = [c.name for c in view.plan.columns if c.kind == "identifier" and names_a_key(c.name)]
    keys = [view.plan.group] if view.plan.group else keys
    numberings = (number_patients(view.frame, [key]) for key in keys)
    return min(numberings, key=np.max, default=np.arange(len(view.frame)))


def patients_per(groups: Ints, patients: Ints, n_groups: int) -> Ints:
    """The number of distinct patients in each group."""
    pairs = np.unique(patients * n_groups + groups)
    return np.bincount(pairs % n_groups, minlength=n_groups)


def enough(patients: Ints) -> bool:
    return len(np.unique(patients)) >= FEWEST_PATIENTS


def discreet_conditions(view: View, patients: Ints) -> dict[str, str]:
    """Rules found in the data may turn on one patient's label or day. These are their stand-ins."""
    plan, stand_ins = view.plan, {}
    for name in plan.inferred:
        condition, closed = plan.applies_if[name], plan.rules.closed(plan.positions[name], view.codes)
        shown = _DATE.sub(r"a day in \1", condition)
        stand_ins[condition] = shown if enough(patients[closed]) else "a few patients are left aside"
    return stand_ins
