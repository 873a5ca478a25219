"""The text of a formula: its outcome, its terms and the columns that it names."""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

from reknit.errors import ReknitError, nearest
from reknit.table.expressions import quote_name
from reknit.table.limits import MAX_EXPRESSION_CHARACTERS, MAX_EXPRESSION_DEPTH

MAX_COEFFICIENTS = 1_000
_TEXT = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_ALIAS = re.compile(r"\b_column_(\d+)_\b")
_EXAMPLE = 'Write it as in "y ~ x + C(z)", with odd column names in `backticks`.'


class Spelling:
    """Swaps column names that are not Python names for aliases, and back."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)
        # Names of words, spaces and dots cannot be taken for operators, so they need no quotes.
        bare = [
            re.escape(name)
            for name in sorted(self.names, key=len, reverse=True)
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
                tree = ast.parse(code.strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise ReknitError(f"Cannot read {self.restore(code)[:80]!r}. {_EXAMPLE}") from None
        level: list[ast.AST] = [tree]
        for _ in range(MAX_EXPRESSION_DEPTH):
            level = [child for node in level for child in ast.iter_child_nodes(node)]
        if level:
            raise ReknitError(f"A term nests deeper than {MAX_EXPRESSION_DEPTH}, the limit.")
        return tree

    def read(self, text: str) -> ast.expr:
        return self.parse(_in_words(self.hide(text)))

    def node(self, name: str) -> ast.expr:
        """The expression that is one column."""
        return ast.Name(f"_column_{self.names.index(self.check(name))}_")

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

    def positions(self, node: ast.AST) -> list[int]:
        """The columns that an expression names."""
        functions = {id(part.func) for part in ast.walk(node) if isinstance(part, ast.Call)}
        names = (p for p in ast.walk(node) if isinstance(p, ast.Name) and id(p) not in functions)
        return list(dict.fromkeys(self.names.index(self.check(self.show(p))) for p in names))


Products = list[tuple[ast.expr, ...]]  # each term's factors; the intercept has none


class Formula(NamedTuple):
    spelling: Spelling
    outcome: ast.expr
    terms: Products
    random: list[tuple[str, Products]]  # the group and the terms of each `(1 + time | patient)`
    columns: list[str]  # those that it computes with, which a group is not


def parse(text: str, names: Iterable[str]) -> Formula:
    """Read a formula, and refuse one that names anything but the columns in `names`."""
    if len(text) > MAX_EXPRESSION_CHARACTERS:
        raise ReknitError(f"The formula is over {MAX_EXPRESSION_CHARACTERS:,} characters. Cut it.")
    spelling = Spelling(names)
    code = spelling.hide(text)
    tilde = next((found for found in re.finditer(f"{_TEXT}|~", code) if found[0] == "~"), None)
    if tilde is None or not code[: tilde.start()].strip():
        raise ReknitError(f"The formula needs an outcome, then ~, then its terms. {_EXAMPLE}")
    outcome, right = spelling.parse(_in_words(code[: tilde.start()])), code[tilde.end() :]
    random: list[tuple[str, Products]] = []
    for start, bar, end in reversed(list(_random_parts(right))):
        group, slopes = right[bar + 1 : end].strip(), _expand(right[start + 1 : bar], spelling)
        if not (group.isidentifier() and slopes):
            raise ReknitError("Write a random effect as (1 | patient) or (week | patient).")
        random.insert(0, (spelling.check(spelling.restore(group)), slopes))
        before, after = right[:start].rstrip().removesuffix("+"), right[end + 1 :]
        right = (before if before.strip() else "1") + after
    terms = _expand(right, spelling)
    nodes = [outcome, *chain(*terms, *chain(*(slopes for _, slopes in random)))]
    read = dict.fromkeys(chain(*map(spelling.positions, nodes)))
    return Formula(spelling, outcome, terms, random, [spelling.names[p] for p in read])


def with_family(text: str, family: str) -> str:
    """The formula, with its outcome as in `poisson(visits)`."""
    return re.sub(rf"^((?:{_TEXT}|`[^`]*`|[^~])*+)~", rf"{family}(\1) ~", text)


def _in_words(code: str) -> str:
    """R's & | and ! bind as Python's words do, and not as its signs."""
    words = {"&": " and ", "|": " or ", "!": " not "}
    return re.sub(rf"{_TEXT}|&+|\|+|!(?!=)", lambda m: words.get(m[0][0], m[0]), code)


def _random_parts(code: str) -> Iterator[tuple[int, int, int]]:
    """Where the brackets and the bar of each `(terms | group)` stand."""
    depth, start, bar = 0, None, None
    for found in re.finditer(rf"{_TEXT}|\w\s*\(|[()|]", code):
        if found[0].endswith("("):
            if not depth:
                start, bar = found.start() if found[0] == "(" else None, None
            depth += 1
        elif found[0] == "|" and depth == 1:
            bar = found.start()
        elif found[0] == ")":
            depth -= 1
            if not depth and start is not None and bar is not None:
                yield start, bar, found.start()


def _expand(code: str, spelling: Spelling) -> Products:
    """formulaic only multiplies the terms out, main effects first. It evaluates nothing."""
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    # It would match the brackets within a label such as '(50,60]', so texts go in by number.
    texts = list(dict.fromkeys(re.findall(_TEXT, code)))
    code = re.sub(_TEXT, lambda text: f"'{texts.index(text[0])}'", _in_words(code))
    parser = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE)
    try:
        if _most_terms(parser.get_ast(f"1 + {code}")) > MAX_COEFFICIENTS:
            raise too_large()
        terms = [[part.expr for part in term.factors] for term in parser.get_terms(code).root]
    except (FormulaicError, SyntaxError, TypeError, AttributeError, LookupError, RecursionError):
        raise ReknitError(f"The formula's terms cannot be read. {_EXAMPLE}") from None

    def factor(part: str) -> ast.expr:
        return spelling.parse(re.sub(r"'(\d+)'", lambda number: texts[int(number[1])], part))

    return sorted((tuple(factor(part) for part in term if part != "1") for term in terms), key=len)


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
