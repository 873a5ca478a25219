"""Read a model formula. formulaic expands it, and no part of it is ever executed."""

import ast
import re
import warnings
from collections.abc import Sequence
from typing import Any

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser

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
    left, right = re.match(rf"((?:{_TEXT}|[^~])*)(.*)", code).groups()  # type: ignore[union-attr]
    if not (left.strip() and right):
        raise ReknitError(f"The formula needs an outcome, then ~, then its terms. {_EXAMPLE}")
    parser = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE)
    try:
        if _most_terms(parser.get_ast(f"1 + {right[1:]}")) > MAX_COEFFICIENTS:
            raise too_large()
        terms = [[part.expr for part in term.factors] for term in parser.get_terms(right[1:]).root]
    except (FormulaicError, SyntaxError, TypeError, RecursionError):
        raise ReknitError(f"The formula's terms cannot be read. {_EXAMPLE}") from None
    factors = [tuple(spelling.parse(part) for part in term if part != "1") for term in terms]
    return spelling.parse(left), sorted(factors, key=len)


def names_in(node: ast.expr) -> list[ast.Name]:
    """The names in an expression, apart from those of its functions."""
    functions = {id(part.func) for part in ast.walk(node) if isinstance(part, ast.Call)}
    return [p for p in ast.walk(node) if isinstance(p, ast.Name) and id(p) not in functions]


def too_large() -> ReknitError:
    return ReknitError(
        f"The model has more than {MAX_COEFFICIENTS:,} terms or coefficients, the limit. Use fewer "
        "interactions, or group the levels of its labels."
    )


def _most_terms(node: Any) -> int:
    """A bound on what `node` expands to, which doubles with each `*`."""
    match str(getattr(node, "operator", "")), [_most_terms(p) for p in getattr(node, "args", ())]:
        case "*", [left, right]:
            return left * right + left + right
        case ":", [left, right]:
            return left * right
        case "**", [1, _]:
            raise ReknitError("In a formula, ^ makes interactions. For a power, write I(age^2).")
        case "**", [left, _]:
            return left ** min(int(power) if (power := str(node.args[1])).isdecimal() else 1, 10)
        case _, parts:
            return sum(parts) or 1
