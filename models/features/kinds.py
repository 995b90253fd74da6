"""Which kind of column some cells come from."""

import functools
import math
import re
from collections import Counter
from collections.abc import Sequence

from ...formats.values.cells import LONGEST_VALUE, number_of
from ...formats.values.numerals import LISTED_IDS, decimal_marks, split_unit
from ...formats.values.times import day_first_among, duration_of, written_moment
from .cells import amount_of, words_of
from .columns import Kind, SourceColumn

_TEXT_BUCKETS, _TAG_BUCKETS = 256, 64
_TIME_NAME = re.compile(r"(?i:time|date|stamp|epoch|created|updated|(?:^|[\W_])(?:ts|at|dt)(?:$|[\W_]))|[a-z]At$")
_RECENT_SECONDS = (3e8, 4e9)  # From 1979 to 2096.
_LISTED = re.compile(r"[^\W\d] ?[|;,] ?\w|\w[|;]\w")
_UNSPACED = re.compile("[\u3040-\u9fff]{2}")
_DIGIT = re.compile(r"\d")
_STRAY_SHARE = 8  # One cell in so many may be of another kind.


def _counts_time(number: float) -> bool:
    low, high = _RECENT_SECONDS
    return 19_000_101 <= number <= 21_001_231 or any(low < number / scale < high for scale in (1, 1e3, 1e6, 1e9))


def _overflows(text: str) -> bool:
    """As the id `9E3525` does, if it is read as a number."""
    return text[-1].isdigit() and math.isinf(number_of(text) or 0)


@functools.lru_cache(maxsize=512)
def _shape(name: str, text: str) -> tuple[Kind, str] | None:
    """The kind and unit that a cell suggests, unless it is just text."""
    if len(text) > LONGEST_VALUE:
        return None
    if not _DIGIT.search(text):
        return ("number", "") if amount_of(text) is not None else None
    number = amount_of(text, decimal=".")
    if number is not None:
        if _overflows(text) or ("," in text and LISTED_IDS.match(text)):
            return None
        timely = _TIME_NAME.search(name) and (_counts_time(number) or written_moment(text))
        return ("time" if timely else "number"), ""
    if written_moment(text, True):
        return "time", ""
    quantity = split_unit(text)
    if not (quantity and len(quantity[1]) == 1) and duration_of(text) is not None:  # `5 m` may be metres.
        return "duration", ""
    return ("number", quantity[1].lower()) if quantity else None


def typed(name: str, kind: Kind, unit: str, texts: Sequence[str], known: SourceColumn) -> SourceColumn:
    """A column of this kind, with the order of dates or the decimal mark that the texts show, or else the known."""
    if kind == "time":
        shown = day_first_among(texts)
        return SourceColumn(name, kind, day_first=known.day_first if shown is None else shown)
    marked = [(split_unit(text) or (text,))[0] for text in texts if "," in text and number_of(text) is None]
    marks = Counter(decimal_marks(text) for text in marked)
    if kind != "number" or not marks.keys() - {""}:
        return SourceColumn(name, kind, unit, known.decimal if kind == "number" else "")
    if marks[","] == marks["."]:
        return SourceColumn(name, kind, unit, known.decimal or ".")
    return SourceColumn(name, kind, unit, "," if marks[","] > marks["."] else ".")


def _fits(column: SourceColumn, counts: Counter[str]) -> bool:
    """Strays are few cells, or a word or two among many different values, such as `pending`."""
    lenient = SourceColumn(column.name, column.kind, column.unit, ".", day_first=True)
    strays = [count for text, count in counts.items() if lenient.read_cell(text) is None or _overflows(text)]
    if _STRAY_SHARE * len(strays) <= len(counts) - len(strays):
        return True
    return sum(strays) <= max(1, counts.total() // _STRAY_SHARE) and 2 * sum(strays) < counts.total()


def _untyped(name: str, counts: Counter[str]) -> SourceColumn:
    texts, varied = list(counts), len(counts) > max(counts.total() // 2, 4)
    if 2 * sum(text.startswith(('["', "['", "[]", "[{")) or text[0] + text[-1] == "[]" for text in texts) > len(texts):
        return SourceColumn(name, "words", buckets=_TAG_BUCKETS)
    lengths = [len(text.split(maxsplit=8)) + len(_UNSPACED.findall(text, 0, 16)) for text in texts]
    if sum(lengths) >= (3 if varied else 5) * len(texts):
        return SourceColumn(name, "words", buckets=_TEXT_BUCKETS)
    if 3 * sum(bool(_LISTED.search(text, 0, LONGEST_VALUE)) for text in texts) > len(texts) > 4:
        words = [word for text in texts for word in words_of(text)]
        if 2 * len(set(words)) <= len(words):  # Tags recur in other company, as the parts of names do not.
            return SourceColumn(name, "words", buckets=_TAG_BUCKETS)
    return SourceColumn(name, "category")


def infer(texts: Sequence[str], known: SourceColumn, only_numbers: bool = False) -> SourceColumn:
    """The column that these cells, none of them a placeholder, suggest. What is known holds while it fits."""
    name, counts = known.name, Counter(texts)
    shapes = Counter(filter(None, (_shape(name, text) for text in counts)))
    likeliest = sorted(shapes, key=lambda shape: (-shapes[shape], shape))[:3]
    if known.kind in ("number", "time", "duration"):
        likeliest.insert(0, (known.kind, known.unit))
    if any(unit for _, unit in likeliest):
        likeliest.append(("duration", ""))
    for kind, unit in likeliest:
        if (kind == "number" or not only_numbers) and _fits(SourceColumn(name, kind, unit), counts):
            return typed(name, kind, unit, texts, known)
    return known if only_numbers else _untyped(name, counts)
