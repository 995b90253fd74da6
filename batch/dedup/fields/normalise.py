"""Bring cells to one spelling. A column is handled as one string, so that most work is done in single calls."""

import functools
import html
import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence

END = "\0"  # Stands before the first cell and after each cell.
MAX_CELL_CHARACTERS = 1000

_ACCENTS = re.compile("[\u0300-\u036f]+")
_LETTERS = {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "æ": "ae", "œ": "oe", "ı": "i", "’": "'"}
_BLANK = re.compile(
    r"\0(?=[ nu\[(mtx无未不]|[09]{2}|0[-/]|1(?:11|23|900))[ \[(]*"  # Most cells are ruled out by their first letters.
    r"(?:null|none|nil|n/a|n\.a\.?|unk\.?|unknown|undefined|missing|tb[acd]|无|未知|不详"
    r"|not (?:available|applicable|known|given|provided|specified)|x[-x /]{3,}"
    r"|0[-0 /()]{4,}|(?:9[- /()]*){7,}|(?:1[- /()]*){7,}|123[-) ]*4-?5-?6-?7-?8-?90?"
    r"|(?:1900-01-01|0?1/0?1/1900|0001-01-01|9999-12-31)(?:[ t]00:00[:0]*)?"
    r"|(?:no|none|no-?e?mail|noreply|no-reply|unknown|null|test|x+)@[a-z.]+)[ \])]*(?=\0)"
)

SEXES = {
    **dict.fromkeys(("m", "male", "man", "boy", "masculine", "mannlich", "homme", "masculino", "男", "男性"), "m"),
    **dict.fromkeys(("f", "female", "woman", "girl", "feminine", "weiblich", "femme", "femenino", "女", "女性"), "f"),
}
# Both forms of these are common, so they would pass for different values. Others are found by their letters.
SHORT_FORMS = {
    **{"street": "st", "saint": "st", "avenue": "ave", "road": "rd", "drive": "dr", "lane": "ln", "court": "ct"},
    **{"boulevard": "blvd", "place": "pl", "highway": "hwy", "parkway": "pkwy", "square": "sq", "terrace": "ter"},
    **{"apartment": "apt", "suite": "ste", "floor": "fl", "building": "bldg", "mount": "mt", "strasse": "str"},
    **{"department": "dept", "university": "univ", "institute": "inst", "international": "intl", "centre": "center"},
}
LEGAL_FORM = re.compile(
    r"(?<=[^\0])[ ,&]+(?:inc|incorporated|corp|corporation|co|company|ltd|limited|llc|llp|plc|pty|gmbh|kg|ag|se|ab|oy"
    r"|s\.?a|n\.?v|b\.?v|sarl|srl|spa|group|holdings?)(?![\w'-])\.?"
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = f"(?:{'|'.join(_MONTHS)})[a-z]*"
_TIME = r"(?:[ t,]+\d\d?:\d\d.*)?"
_YEAR_FIRST = re.compile(r"(\d{4}) ?[-/.年] ?(\d\d?) ?[-/.月] ?(\d\d?) ?[日号]?" + _TIME, re.ASCII)
YEAR_LAST = re.compile(r"(\d\d?)[-/. ] ?(\d\d?)[-/. ] ?(\d{4}|\d\d)" + _TIME, re.ASCII)
_DAY_MONTH = re.compile(rf"(\d\d?)(?:st|nd|rd|th)?[-/. ]*({_MONTH})[-/., ]*(\d{{4}}|\d\d){_TIME}", re.ASCII)
_MONTH_DAY = re.compile(rf"({_MONTH})[-/. ]*(\d\d?)(?:st|nd|rd|th)?[-/., ]+(\d{{4}}|\d\d){_TIME}", re.ASCII)
_FIRST_YEAR_OF_LAST_CENTURY = 35
_PHONE = re.compile(r"\+?[\d() ./-]{7,}")
_NOT_DIGITS = re.compile(r"\D")
_NOT_LETTERS = re.compile(r"[^\w\0]|_")
_WITH_DIGIT = re.compile(r"(?<![a-z\d/-])[a-z/-]*\d[a-z\d/-]*", re.ASCII)
_MEASURE = re.compile(r"[\dx]+[a-z]*")
_SIGNED_OR_DECIMAL = re.compile(r"-?\d*\.?\d+")
_ACRONYM = re.compile(r"\b[a-z](?:\.[a-z]){2,}\b")
_MAILBOX_PUNCTUATION = re.compile(r"[._-](?=[^@\s\0]{0,64}@)")
AMOUNT = re.compile(
    r"[-+$€£¥ ]*(\d{1,15}(?:[,. ]\d{3}(?=[,. ])|[, ]\d{3}){0,4})(?:[.,](\d+))?(e[-+]\d\d?)?[$€£¥元 ]*", re.ASCII
)
DEGREES = re.compile(r"[-+]?\d{1,3}(?:[.,]\d+)?", re.ASCII)
_CLOCK = re.compile(r"(\d\d?):(\d\d)(?::(\d\d))?[.\d]* ?([ap]m)?", re.ASCII)
# Amounts and coordinates become whole numbers of steps, all with as many digits, and this close if they are near.
NEAR_STEPS, STEP_DIGITS = 10**7, 11
_STEPS_TO_E, _STEPS_TO_A_DEGREE = 7 * NEAR_STEPS, 10 * NEAR_STEPS  # So near is within 15%, or about 10 km.
_ZERO_STEPS = 5 * 10 ** (STEP_DIGITS - 1)


def fold(cells: Sequence[str]) -> str:
    """Join the cells, without case, accents, width or HTML escapes, and with words for "no value" removed."""
    if max(map(len, cells), default=0) > MAX_CELL_CHARACTERS:
        cells = [cell[:MAX_CELL_CHARACTERS] for cell in cells]
    text = END.join(("", *cells, ""))
    if text.count(END) != len(cells) + 1:
        return fold([cell.replace(END, " ") for cell in cells])
    text = text.replace(".0" + END, END)  # Whole numbers that have passed through a column of floats.
    if "&" in text:
        text = html.unescape(text)
    if text.isascii():
        return _BLANK.sub(END, text.lower())
    text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text))).casefold()
    for letter, plain in _LETTERS.items():
        text = text.replace(letter, plain)
    return _BLANK.sub(END, text)


def cells_of(text: str) -> list[str]:
    return text.split(END)[1:-1]


def respell(text: str, spell: Callable[[str], str]) -> str:
    """Apply `spell` to each cell of a joined column."""
    return END.join(map(spell, map(str.strip, text.split(END))))


def synonym_replacer(synonyms: Mapping[str, str]) -> Callable[[str], str]:
    """A function that replaces whole words and phrases in folded text."""
    folded = dict(zip(cells_of(fold(list(synonyms))), cells_of(fold(list(synonyms.values()))), strict=True))
    phrases = "|".join(map(re.escape, sorted(filter(None, folded), key=len, reverse=True)))
    if not phrases:
        return str
    pattern = re.compile(rf"(?<![a-z0-9])(?:{phrases})(?![a-z0-9])|(?![\0-\x7f])(?:{phrases})")
    return functools.partial(pattern.sub, lambda found: folded[found[0]])


def date(cell: str, month_first: bool = False) -> str:
    """A date as YYYYMMDD; anything else as it is. `month_first` settles only those that could be read both ways."""
    if cell.isdigit():
        return cell
    if found := _YEAR_FIRST.fullmatch(cell):
        year, month, day = found.groups()
    elif found := YEAR_LAST.fullmatch(cell):
        day, month, year = found.groups()
        if int(month) > 12 or (month_first and int(day) <= 12):
            day, month = month, day
    elif found := _DAY_MONTH.fullmatch(cell) or _MONTH_DAY.fullmatch(cell):
        day, name, year = found.group(1, 2, 3) if found.re is _DAY_MONTH else found.group(2, 1, 3)
        month = str(_MONTHS.index(name[:3]) + 1)
    else:
        return cell
    if len(year) == 2:
        year = ("19" if int(year) >= _FIRST_YEAR_OF_LAST_CENTURY else "20") + year
    return year + month.zfill(2) + day.zfill(2)


def stamp(cell: str, month_first: bool) -> str:
    """The date, and the second of the day as a word of its own. Midnight is how a date without a time is stored."""
    day = date(cell, month_first)
    if day == cell or not (clock := _CLOCK.search(cell)):
        return day
    hour = int(clock[1]) % 12 + 12 * (clock[4] == "pm") if clock[4] else int(clock[1])
    second = (hour * 60 + int(clock[2])) * 60 + int(clock[3] or 0)
    return f"{day} {second}" if second else day


@functools.cache
def remembering(spell: Callable[[str, bool], str], month_first: bool) -> Callable[[str], str]:
    """`date` or `stamp` with a memory, since a column holds few days many times."""
    return functools.lru_cache(1 << 17)(lambda cell: spell(cell, month_first))


def phone(cell: str) -> str:
    """The area code and the last seven digits as two words, since prefixes and area codes are often left out."""
    found = _PHONE.search(cell)
    digits = _NOT_DIGITS.sub("", found[0]) if found else ""
    return f"{digits[-10:-7]} {digits[-7:]}" if len(digits) >= 7 else cell


def amount(cell: str) -> str:
    """A price or a measure as a step on a logarithmic scale, so that near amounts are near whole numbers."""
    found = AMOUNT.fullmatch(cell)
    if not found:
        return cell
    value = float(f"{_NOT_DIGITS.sub('', found[1])}.{found[2] or 0}{found[3] or ''}")
    steps = round(math.log1p(1e6 * value) * _STEPS_TO_E)
    return str(_ZERO_STEPS + (-steps if "-" in cell[: found.start(1)] else steps))


def coordinate(cell: str) -> str:
    """Degrees as steps. Exactly 0 is what geocoders give for a place that they did not find."""
    if not DEGREES.fullmatch(cell):
        return cell
    steps = round(float(cell.replace(",", ".")) * _STEPS_TO_A_DEGREE)
    return str(_ZERO_STEPS + steps) if steps else ""


def models(cell: str) -> str:
    """The model numbers in a product's name, such as PS-LX350H, without their punctuation. 500GB is a measure."""
    words = (word.replace("-", "").replace("/", "") for word in _WITH_DIGIT.findall(cell))
    return " ".join(word for word in words if len(word) > 4 and not _MEASURE.fullmatch(word))


def sex(cell: str) -> str:
    return SEXES.get(cell, cell)


def email(text: str) -> str:
    """A joined column of addresses, with each mailbox as a word of its own.

    A word counts once in a record. So the name column would otherwise leave of john@x.org and anna@x.org only what
    they share.
    """
    return _MAILBOX_PUNCTUATION.sub("", text).replace("@", "at ")


def ruled(cell: str) -> str:
    """A value as rules compare it: without punctuation, except where that makes it another, as in 1.5, A- or C#."""
    if "@" in cell or _SIGNED_OR_DECIMAL.fullmatch(cell):
        return cell.rstrip("0").rstrip(".") if "." in cell and "@" not in cell else cell
    bare = code(cell)
    return bare and bare + cell[len(cell.rstrip("+-#")) :]


def name(text: str) -> str:
    """A joined column of names, with I.B.M. as one word. Two letters are more often a person's initials."""
    return _ACRONYM.sub(lambda found: found[0].replace(".", "") + " ", text) if "." in text else text


def code(text: str) -> str:
    """A joined column of identifiers, without the punctuation that people put in them."""
    return _NOT_LETTERS.sub("", text)
