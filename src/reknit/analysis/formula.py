"""Read a model formula. patsy parses and expands it, and no part of it is ever executed."""

import ast
import re
import warnings
from collections.abc import Sequence
from tokenize import TokenError
from typing import Any

import patsy
from patsy.parse_formula import parse_formula

from reknit.errors import ReknitError, nearest
from reknit.table.expressions import quote_name
from reknit.table.limits import MAX_EXPRESSION_CHARACTERS

MAX_COEFFICIENTS = 1_000
_TEXT = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_ALIAS = re.compile(r"\b_column_(\d+)_\b")
_EXAMPLE = 'Write it as in "y ~ x + C(z)", with odd column names in `backticks`.'


class Spelling:
    """Swaps column names that are not Python names for aliases, and back."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)
        # Names of words, spaces and dots cannot be taken for operators, so they need no quotes.
        bare = [
            re.escape(name)
            for name in sorted(names, key=len, reverse=True)
            if quote_name(name) != name
            and re.fullmatch(r"[\w. ]+", name)
            and not re.fullmatch(r"[\d. ]+", name)
        ]
        self._tokens = re.compile(
            r"""`(?P<ticked>(?:[^`]|``)+)`|\bQ\(\s*(?P<quote>["'])(?P<quoted>.*?)(?P=quote)\s*\)"""
            rf"|{_TEXT}|\^|\n|\bnp\.(?=\w+\()"
            rf"|(?<![\w.])(?P<bare>{'|'.join(bare) or '(?!)'})(?![\w.])"
        )

    def parse(self, code: str) -> ast.expr:
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(code.strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise ReknitError(f"Cannot read {self.restore(code)[:80]!r}. {_EXAMPLE}") from None

    def hide(self, text: str) -> str:
        return self._tokens.sub(self._alias, text)

    def _alias(self, match: re.Match[str]) -> str:
        name = match["ticked"].replace("``", "`") if match["ticked"] else None
        name = name or match["quoted"] or match["bare"]
        if name is None:
            return {"^": "**", "\n": " ", "np.": ""}.get(match[0], match[0])
        return f"_column_{self.names.index(self.check(name))}_"

    def check(self, name: str) -> str:
        if name not in self.names:
            raise ReknitError(f"The table has no column {name!r}. {nearest(name, self.names)}")
        return name

    def restore(self, code: str, quoted: bool = False) -> str:
        spelt = dict(enumerate(map(quote_name, self.names) if quoted else self.names))
        return _ALIAS.sub(lambda alias: spelt.get(int(alias[1]), alias[0]), code)

    def show(self, node: ast.AST, quoted: bool = False) -> str:
        return self.restore(ast.unparse(node), quoted)


def parse(formula: str, spelling: Spelling) -> tuple[ast.expr, list[tuple[ast.expr, ...]]]:
    """The outcome, and each term's factors, main effects first. The intercept has no factor."""
    if len(formula) > MAX_EXPRESSION_CHARACTERS:
        raise ReknitError(f"The formula is over {MAX_EXPRESSION_CHARACTERS:,} characters. Cut it.")
    code = spelling.hide(formula)
    tilde = next((found for found in re.finditer(f"{_TEXT}|~", code) if found[0] == "~"), None)
    if tilde is None or not code[: tilde.start()].strip():
        raise ReknitError(f"The formula needs an outcome, then ~, then its terms. {_EXAMPLE}")
    try:
        tree = parse_formula(code[tilde.start() :])
        if _most_terms(tree) > MAX_COEFFICIENTS:
            raise too_large()
        terms = patsy.ModelDesc.from_formula(tree).rhs_termlist
    except (patsy.PatsyError, TokenError, SyntaxError, AssertionError, RecursionError):
        raise ReknitError(f"The formula's terms cannot be read. {_EXAMPLE}") from None
    factors = [tuple(spelling.parse(factor.code) for factor in term.factors) for term in terms]
    outcome = spelling.parse(code[: tilde.start()])
    return outcome, sorted(factors, key=len)


def too_large() -> ReknitError:
    return ReknitError(
        f"The model has more than {MAX_COEFFICIENTS:,} terms or coefficients, the limit. Use fewer "
        "interactions, or group the levels of its labels."
    )


def _most_terms(node: Any) -> int:
    """A bound on what `node` expands to, which doubles with each `*`."""
    match node.type, [_most_terms(part) for part in node.args]:
        case "*", [left, right]:
            return left * right + left + right
        case ":", [left, right]:
            return left * right
        case "**", [1, _]:
            raise ReknitError("In a formula, ^ makes interactions. For a power, write I(age^2).")
        case "**", [left, _]:
            power = getattr(node.args[1].token, "extra", None) or ""
            return left ** min(int(power) if power.isdecimal() else 1, left)
        case _, parts:
            return sum(parts) or 1
