"""The schema's `analysis`, as far as a method's draws can follow it."""

from collections.abc import Sequence
from typing import Any

from reknit.arrays import Floats
from reknit.errors import ReknitError
from reknit.table.formulas import parse, read_model
from reknit.table.formulas.factors import ValueLabels
from reknit.table.plan import Plan


def drawn_analyses(
    texts: Sequence[str], plan: Plan, codes: Floats, value_labels: ValueLabels
) -> list[dict[str, Any]]:
    """Each formula's state, less its random effects and its terms in a key.

    The structure models patients and clusters. A mistake in a formula shows here, before training.
    """
    keys, formulas = {plan.structure.group, plan.structure.cluster}, []
    for text in texts:
        formula = parse(text, plan.names)
        for name in set(formula.columns) - keys:
            if not plan.columns[plan.positions[name]].modelled:
                raise ReknitError(
                    f"The analysis uses {name!r}, which is not modelled: "
                    f"{plan.columns[plan.positions[name]].reason or 'it is ignored'}. Take it out "
                    "of the formula, or declare its kind and role in the schema."
                )
        spelling = formula.spelling
        terms = [
            ":".join(spelling.show(factor, quoted=True) for factor in term)
            for term in formula.terms
            if term and keys.isdisjoint(plan.names[p] for f in term for p in spelling.positions(f))
        ]
        kept = f"{spelling.show(formula.outcome, quoted=True)} ~ {' + '.join(terms) or 1}"
        formulas.append(read_model(kept, plan.columns, codes, value_labels).state())
    return formulas
