"""Decimal commas, thousands separators and units. One cell cannot tell what "1,234" is, but its column or file can."""

import re
from collections.abc import Callable

import polars as pl

from ..source import Source
from .cells import CURRENCY, LONGEST_VALUE, MISSING, number_of

Picker = Callable[[str], bool]  # Picks columns by name.

_OTHER = {".": ",", ",": "."}
_QUANTITY = r"[+−-]?[0-9]+(?:[.,][0-9]+|[\s'’][0-9]{3})*"
_WITH_UNIT = re.compile(rf"\s*({_QUANTITY})\s*(°?[^\W\d][^\d\s]{{0,9}}|°)\s*")
# Among amounts, some would start with fewer digits, or have a later group that starts with 0.
LISTED_IDS = re.compile(r"^\s*[1-9][0-9]{2}(,[1-9][0-9]{2})*\s*$")


def _numeral(mark: str) -> str:
    """A pattern for the numbers that are valid if `mark` is the decimal mark."""
    group = f"[{_OTHER[mark]}\\s'’]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}})"  # The last is 12,34,567.
    before, after = rf"[(+−-]?({CURRENCY}\s*[(+−-]?)?", rf"[)-]?(\s*({CURRENCY}|[%％])[)-]?)?"
    return rf"^\s*{before}({whole}([{mark}]\d+)?|[{mark}]\d+)([eE][+-]?\d+)?{after}\s*$"


_NUMERALS = {mark: _numeral(mark).replace(r"\d", "[0-9]") for mark in _OTHER}
_ANY_NUMERAL = re.compile("|".join(_NUMERALS.values()))


def split_unit(text: str) -> tuple[str, str] | None:
    """The number and the unit of a text such as `12 kg`."""
    match = _WITH_UNIT.fullmatch(text) if len(text) <= LONGEST_VALUE else None
    return match and (match[1], match[2])


def decimal_marks(text: str) -> str:
    """The decimal marks under which the text is a number: none, one or both."""
    return "".join(mark for mark in _OTHER if len(text) <= LONGEST_VALUE and re.match(_NUMERALS[mark], text))


def marked_number(text: str, decimal: str) -> float | None:
    """A number such as `12,5` or `1,234.5`. `decimal` settles one that either mark would fit, unless it is empty."""
    marks = decimal_marks(text) if "," in text or "." in text else ""
    if not (mark := decimal if len(marks) == 2 else marks):
        return None
    return number_of(re.sub(f"(?<=[0-9])[{_OTHER[mark]}\\s'’](?=[0-9])", "", text).replace(",", "."))


def _is_numeric(column: pl.Series) -> bool:
    """Judged by a spread of its cells. Among other things, "1,2" is more likely a list than a number."""
    filled = column.drop_nulls()
    cells = [cell for cell in filled[:: len(filled) // 50 + 1].to_list() if cell.strip() not in MISSING]
    return sum(not _ANY_NUMERAL.match(cell) for cell in cells) <= 1 + len(cells) // 10


def _filled(column: pl.Series) -> pl.Series:
    return column.filter(~column.str.strip_chars().is_in(MISSING))


class Units:
    """Takes the unit off the numbers of each column that has the same one throughout the first batch, as in `12 kg`."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._patterns: dict[str, str] | None = None

    def __call__(self, batch: pl.DataFrame) -> pl.DataFrame:
        if self._patterns is None:
            texts = (column for column in batch if column.dtype == pl.String)
            self._patterns = {column.name: pattern for column in texts if (pattern := self._pattern(column))}
        found = {name: pattern for name, pattern in self._patterns.items() if batch.schema.get(name) == pl.String}
        return batch.with_columns(batch[name].str.replace(found[name], "$1") for name in found) if found else batch

    def _pattern(self, column: pl.Series) -> str | None:
        first = next((cell for cell in column.drop_nulls()[:100].to_list() if cell.strip() not in MISSING), "")
        if not (match := _WITH_UNIT.fullmatch(first)) or _ANY_NUMERAL.match(first):
            return None
        pattern = rf"^\s*({_QUANTITY})\s*{pl.escape_regex(match[2])}\s*$"
        if not _filled(column).str.contains(pattern).all():
            return None
        self._source.note(f"read column {column.name!r} as numbers in {match[2]!r}")
        return pattern


class PlainNumbers:
    """Rewrites the numbers in a file's batches as 1234.5. They stay text, and all other cells are left alone."""

    def __init__(self, source: Source, is_verbatim: Picker | None = None) -> None:
        self._source, self._is_verbatim = source, is_verbatim or (lambda _: False)
        self._marks: dict[str, str] = {}  # the decimal mark of each column that has shown it
        self._lists: set[str] = set()

    @property
    def needed(self) -> bool:
        """Whether even a batch without commas may need rewriting, as 1.234 does beside decimal commas."""
        return self._source.decimal == "," or "," in self._marks.values()

    def __call__(self, batch: pl.DataFrame) -> pl.DataFrame:
        texts = [column for column in batch if column.dtype == pl.String and not self._is_verbatim(column.name)]
        numeric = [column for column in texts if _is_numeric(column) and not self._may_be_lists(column)]
        if not self.needed and not any(column.str.contains(",", literal=True).any() for column in numeric):
            return batch
        fits = [self._examine(column) for column in numeric]  # All of them first: one may settle another.
        return batch.with_columns(map(self._rewrite, numeric, fits))

    def _may_be_lists(self, column: pl.Series) -> bool:
        """Whether the cells so far are all like "101,205". Taking those for numbers could not be undone."""
        undecided = not (self._source.decimal or column.name in self._marks or column.name in self._lists)
        commas = undecided and column.str.contains(",", literal=True).any()
        if commas and _filled(column).str.contains(LISTED_IDS.pattern).all():
            self._lists.add(column.name)
            self._source.note(f"column {column.name!r} looks like lists, and stays text; --decimal reads it as numbers")
        return column.name in self._lists

    def _examine(self, column: pl.Series) -> dict[str, pl.Series]:
        """Which cells are numbers under each mark."""
        fits = {mark: column.str.contains(_NUMERALS[mark]) for mark in _OTHER}
        votes = {mark: (fits[mark] & ~fits[other]).sum() for mark, other in _OTHER.items()}
        if any(votes.values()):
            self._marks.setdefault(column.name, max(votes, key=votes.__getitem__))
        return fits

    def _rewrite(self, column: pl.Series, fits: dict[str, pl.Series]) -> pl.Series:
        shown = set(self._marks.values())
        mark = self._source.decimal or self._marks.get(column.name) or (shown.pop() if len(shown) == 1 else None)
        if mark is None:
            unclear = column.filter(fits["."] & column.str.contains(",", literal=True))
            if len(unclear):
                raise self._source.error(
                    f"{unclear[0]!r} in column {column.name!r} may have a decimal comma or a thousands separator;"
                    " say which with --decimal comma or --decimal point"
                )
            return column
        group, plain = f"[{_OTHER[mark]}\\s'’]", column
        if column.str.contains(group).any():
            plain = column.str.replace_all(f"([0-9]){group}([0-9])", "$1$2")
        return plain.str.replace(",", ".", literal=True).zip_with(fits[mark], column)
