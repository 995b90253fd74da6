"""Infer what each column holds, from its cells and from its header."""

import enum
import functools
import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from ....core.errors import DriftmillError
from ....core.jit.kernels import Array
from . import normalise
from .households import FULL_NAME, ONE_NAME, spans_generations, variety_at_home

SAMPLE_ROWS = 600
MAX_FIELDS = 250


class Kind(enum.StrEnum):
    """What a column holds. Fields are compared in this order."""

    NAME = "name"
    DATE = "date"
    YEAR = "year"
    CODE = "code"
    MODEL = "model"
    EMAIL = "email"
    PHONE = "phone"
    PLACE = "place"
    COORDINATE = "coordinate"
    NUMBER = "number"
    AMOUNT = "amount"
    TEXT = "text"
    STAMP = "stamp"
    SEX = "sex"
    CATEGORY = "category"


NAMING_KINDS = (Kind.NAME, Kind.CODE, Kind.MODEL, Kind.EMAIL, Kind.PHONE, Kind.TEXT)
PLACE_KINDS = (Kind.PLACE, Kind.COORDINATE)
_PERSONAL_KINDS = (Kind.EMAIL, Kind.PHONE, Kind.PLACE, Kind.SEX)


class Field(NamedTuple):
    """A column that takes part in matching."""

    name: str
    kind: Kind
    month_first: bool = False
    guessed: bool = False  # It is a name only because no header marked one.
    common: bool = False  # Strangers often agree in it.
    firms: bool = False  # Its names end in legal forms, which come and go.
    sources: tuple[str, ...] = ()  # Further columns that model numbers are taken from.
    placeholders: tuple[str, ...] = ()  # Cells that stand for no value.
    is_birth: bool = False

    @property
    def label(self) -> str:
        """Model numbers are a second field, beside the text that they stand in."""
        return f"{self.name} (model)" if self.kind is Kind.MODEL else self.name

    def cells(self, columns: Mapping[str, Sequence[str]]) -> Sequence[str]:
        if not self.sources:
            return columns[self.name]
        return list(map(" ".join, zip(*(columns[name] for name in (self.name, *self.sources)), strict=True)))

    def normalised(self, cells: Sequence[str], replace_synonyms: Callable[[str], str]) -> str:
        if self.placeholders:
            cells = ["" if cell in self.placeholders else cell for cell in cells]
        text = replace_synonyms(normalise.fold(cells))
        if self.kind is Kind.NAME:
            return normalise.LEGAL_FORM.sub(" ", normalise.name(text)) if self.firms else normalise.name(text)
        if self.kind is Kind.CODE:
            return normalise.code(text)
        if self.kind is Kind.EMAIL:
            return normalise.email(text)
        if self.kind is Kind.NUMBER:
            return text.replace(normalise.END + "-", normalise.END + "minus")
        if self.kind in (Kind.DATE, Kind.STAMP):
            spell = normalise.date if self.kind is Kind.DATE else normalise.stamp
            return normalise.respell(text, normalise.remembering(spell, self.month_first))
        return normalise.respell(text, _SPELLINGS[self.kind]) if self.kind in _SPELLINGS else text


def of_kinds(fields: Sequence[Field], *kinds: Kind) -> Array:
    """By field: whether it is of one of these kinds."""
    return np.array([field.kind in kinds for field in fields], np.bool_)


_SPELLINGS = {
    Kind.PHONE: normalise.phone,
    Kind.AMOUNT: normalise.amount,
    Kind.COORDINATE: normalise.coordinate,
    Kind.MODEL: normalise.models,
    Kind.SEX: normalise.sex,
}

_PLACE_HEADER = re.compile(
    r"addr|street|suburb|town|village|county|district|province|neighbou?rhood|postcode|postal|zip|country"
    r"|\b(city|state|region|locality|house|plz|ort|stadt|rue|ville|calle)\b"
    r"|adres|strasse|direccion|ciudad|地址|住址|住所|城市|省|区县|街道|邮编"
)
_COORDINATE_HEADER = re.compile(r"\b(lat|latitude|lng|lon|long|longitude)\b|经度|纬度")
_NAME_HEADER = re.compile(
    r"(?<!user)(?<!user )(?<!file)(?<!file )(?<!login )name|title|company|organi[sz]ation"
    r"|\b(first|last|given|family|nom|prenom|nombre|apellidos?|firma|titel)\b"
    r"|姓|名|标题|公司"
)
_GIVEN_HEADER = re.compile(r"(first|given|fore|vor) ?name|\bprenom")
_PHONE_HEADER = re.compile(r"phone|mobile|\b(tel|fax|cell)|电话|手机")
_BIRTH_HEADER = re.compile(r"birth|born|\bdob\b|geburt|naissance|nacimiento|出生|生日")
_STAMP_HEADER = re.compile(
    r"creat|updat|modif|insert|regist|sign|join|since|added|last|seen|time|\b(at|on|ts)\b|创建|更新|注册|时间"
)
_KEY_HEADER = re.compile(r"id\s*$|\b(key|pk|row|index|record|unnamed)|^\s*$|编号|序号")
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[_\d]")

_DATE = re.compile(r"(1[5-9]|20)\d\d(0\d|1[0-2])[0-3]\d")
_YEAR = re.compile(r"\W*(1[5-9]|20)\d\d\W*")
_PHONE = re.compile(r"(?=.*\d[-/ ).]+\d)\+?(?:[-/ ().]*\d){10,14}")
_EMAIL = re.compile(r"\S+@\S+")
_CLOCK = re.compile(r"\d:(?!00:00)\d\d")
_CODE = re.compile(r"(?=.*\d)[a-z\d_./:#-]{2,}(?<![.])")
_STREET = re.compile(r"\b(street|st|road|rd|avenue|ave|drive|lane|place|crescent|circuit|blvd)\b|[路街]\w*\d+号")
_FRACTION = re.compile(r"-\d+|-?\d*[.,]\d+")
_WORD = re.compile(r"[^\W\d]{2}")
_MOSTLY, _OFTEN = 0.7, 0.15
_COMMON = 0.05
_FEW_CELLS = 30
_NEAR_TIE, _FOLLOWS = 0.8, 0.3
_KEY_GAPS = 1.2  # A counter skips few numbers.


def _words(header: str) -> str:
    return normalise.fold([_WORD_BREAK.sub(" ", header)])


def _agreement(cells: Sequence[str]) -> float:
    """The chance that two cells are equal."""
    return sum(count * (count - 1) for count in Counter(cells).values()) / max(len(cells), _FEW_CELLS) ** 2


def _mostly(cells: Sequence[str], test: Callable[[str], object], share: float = _MOSTLY) -> bool:
    return sum(map(bool, map(test, cells))) >= share * len(cells)


def _kind(header: str, cells: Sequence[str]) -> Kind:
    """`cells` are folded and not blank."""
    mostly = functools.partial(_mostly, cells)
    header = _words(header)
    agreement = _agreement(cells)
    if mostly(normalise.SEXES.__contains__):
        return Kind.SEX
    if mostly(_EMAIL.fullmatch):
        return Kind.EMAIL
    if mostly(lambda cell: _DATE.fullmatch(normalise.date(cell)), 0.5):
        stamp = _STAMP_HEADER.search(header) or mostly(_CLOCK.search, 0.5)
        return Kind.STAMP if stamp and not _BIRTH_HEADER.search(header) else Kind.DATE
    if _COORDINATE_HEADER.search(header) and mostly(normalise.DEGREES.fullmatch):
        return Kind.COORDINATE
    if _PLACE_HEADER.search(header) or mostly(_STREET.search, 0.5):
        return Kind.PLACE
    if mostly(_PHONE.fullmatch) or (_PHONE_HEADER.search(header) and not mostly(_WORD.search)):
        return Kind.PHONE
    if _NAME_HEADER.search(header) and mostly(_WORD.search, 0.3) and not mostly(_CODE.fullmatch):
        return Kind.CATEGORY if agreement > 0.1 else Kind.NAME
    if mostly(_YEAR.fullmatch, 0.85):
        return Kind.STAMP if _STAMP_HEADER.search(header) else Kind.YEAR
    if mostly(_FRACTION.fullmatch, _OFTEN) and mostly(normalise.AMOUNT.fullmatch):
        return Kind.AMOUNT
    if agreement > _COMMON:
        return Kind.CATEGORY
    if mostly(str.isdigit):
        return Kind.CODE if mostly(lambda cell: len(cell) > 4) else Kind.NUMBER
    if mostly(normalise.AMOUNT.fullmatch):
        return Kind.AMOUNT
    if mostly(_CODE.fullmatch):
        return Kind.CODE
    return (
        Kind.CATEGORY
        if mostly(lambda cell: (len(cell) <= 3 and cell.isascii()) or cell in ("true", "false"))
        else Kind.TEXT
    )


def _is_month_first(cells: Sequence[str]) -> bool:
    dates = filter(None, map(normalise.YEAR_LAST.fullmatch, cells))
    return sum((int(date[2]) > 12) - (int(date[1]) > 12) for date in dates) > 0


def _is_row_key(column: pl.Series, kind: Kind) -> bool:
    """Whether the column numbers the rows. Other codes that never repeat, such as serials, belong to the thing."""
    if kind not in (Kind.CODE, Kind.NUMBER) or column.has_nulls() or not column.head(SAMPLE_ROWS).is_unique().all():
        return False
    if not _KEY_HEADER.search(_words(column.name).strip(normalise.END)):
        numbers = column.str.extract(r"^\D*(\d{1,18})$").cast(pl.Int64, strict=False)
        if numbers.has_nulls() or np.ptp(numbers.to_numpy()) >= _KEY_GAPS * len(column):
            return False
    return column.n_unique() == len(column)


def _with_births(fields: Sequence[Field], samples: Mapping[str, Sequence[str]]) -> list[Field]:
    """Go by the headers. If they mark neither a birth nor a name, go by the spread of the dates."""
    births = [f for f in fields if f.kind in (Kind.DATE, Kind.YEAR) and _BIRTH_HEADER.search(_words(f.name))]
    if not births and not of_kinds(fields, Kind.NAME).any() and of_kinds(fields, *_PERSONAL_KINDS).any():
        births = [f for f in fields if f.kind is Kind.DATE and spans_generations(samples[f.name])][:1]
    return [field._replace(is_birth=field in births) for field in fields]


def _given_name(names: Sequence[Field], columns: Mapping[str, pl.Series]) -> Field | None:
    """The one that a header calls so, unless the first of the `names` is the full name, which holds it."""
    for field in names:
        if _GIVEN_HEADER.search(_words(field.name)):
            first, given = (columns[some.name].head(SAMPLE_ROWS).str.to_lowercase() for some in (names[0], field))
            held = pl.select(pl.lit(first).str.contains(pl.lit(given), literal=True)).to_series()
            return None if field != names[0] and 2 * held.sum() > held.count() else field
    return None


def _own_names(
    fields: Sequence[Field], columns: Mapping[str, pl.Series], samples: Mapping[str, Sequence[str]]
) -> list[Field]:
    """In a table of people, the column of the given or full name, then that of the family name if it has its own."""
    headed = [field for field in fields if field.kind is Kind.NAME]
    texts = [f for f in fields if f.kind is Kind.TEXT and _is_well_filled(columns[f.name])]
    single = [f for f in headed or texts if _mostly(samples[f.name], ONE_NAME.fullmatch)]
    if given := _given_name(headed, columns):
        return [given, *(f for f in single if abs(fields.index(f) - fields.index(given)) == 1)]
    names = single if headed else [f for f in texts if _mostly(samples[f.name], FULL_NAME.fullmatch)]
    if len(names) < 2 or not any(field.is_birth or field.kind in _PERSONAL_KINDS for field in fields):
        return []
    if headed[0] not in single if headed else _are_firms(samples[texts[0].name]):
        return []
    # An address in another language is text with numbers in it.
    homes = [f for f in fields if f.kind in (Kind.PLACE, Kind.PHONE, Kind.CODE) or (f in texts and f not in names)]
    variety = variety_at_home(*([columns[field.name] for field in some] for some in (names, homes)))
    # An occupation differs at home too, but tells less.
    own = names[_first_of_best(variety * [-math.log(_agreement(samples[f.name]) + 1 / SAMPLE_ROWS) for f in names])]
    beside = [
        at for at, f in enumerate(names) if {f, own} <= {*single} and abs(fields.index(f) - fields.index(own)) == 1
    ]
    pair = sorted([names.index(own), *sorted(beside, key=lambda at: -variety[at])[:1]])
    return [names[at] for at in (pair[::-1] if _first_of_best(variety[pair]) else pair)]


def _first_of_best(values: Array) -> int:
    """The order of the columns settles a near tie."""
    return int(np.argmax(values >= _NEAR_TIE * values.max()))


def _with_people(
    fields: Sequence[Field], columns: Mapping[str, pl.Series], samples: Mapping[str, Sequence[str]]
) -> list[Field]:
    """Put a person's own name first, since the networks take the first name field to tell relatives apart."""
    own = _own_names(fields, columns, samples)
    rest = [field for field in fields if field not in own]
    if own and own[0].kind is not Kind.NAME:
        # A town follows from its postcode or address, whoever lives there.
        texts, places = [field for field in rest if field.kind is Kind.TEXT], set()
        for home in (field for field in rest if field.kind in (Kind.CODE, Kind.NUMBER, Kind.TEXT)):
            others = [field for field in texts if field != home]
            variety = variety_at_home([columns[field.name] for field in (own[0], *others)], [columns[home.name]])
            if towns := [f for f, its in zip(others, variety[1:], strict=True) if its < _FOLLOWS * variety[0]]:
                places |= {home, *towns}
        rest = [field._replace(kind=Kind.PLACE) if field in places else field for field in rest]
        own = [field._replace(kind=Kind.NAME, guessed=len(own) < 2) for field in own]
    return own + rest


def _is_well_filled(column: pl.Series) -> bool:
    return column.null_count() < len(column) / 4


def _with_name(fields: Sequence[Field], columns: Mapping[str, pl.Series]) -> list[Field]:
    """If no header said which column names the entity, take the first well-filled one that could."""
    kinds = {field.kind for field in fields}
    if Kind.NAME in kinds:
        return list(fields)
    texts = [f for f in fields if f.kind is Kind.TEXT and _is_well_filled(columns[f.name])]
    named = [f for f in fields if f.kind is Kind.CATEGORY and _NAME_HEADER.search(f.name.casefold())]
    chosen = (texts or named)[:1]
    return [field._replace(kind=Kind.NAME, guessed=True) if field in chosen else field for field in fields]


def _with_stamps(fields: Sequence[Field]) -> list[Field]:
    """Beside a date of birth, other dates are those of visits, orders and the like."""
    if not any(field.is_birth for field in fields):
        return list(fields)
    return [f._replace(kind=Kind.STAMP) if f.kind is Kind.DATE and not f.is_birth else f for f in fields]


def _sample(column: pl.Series) -> list[str]:
    """Some of the cells that are not blank, folded."""
    filled = column.drop_nulls()
    sample = filled.gather_every(len(filled) // SAMPLE_ROWS + 1).to_list()
    return list(filter(None, map(str.strip, normalise.cells_of(normalise.fold(sample)))))


def kind_of(column: pl.Series) -> Kind | None:
    """What a column of text holds, going by its header and cells alone. None if it is empty."""
    return _kind(column.name, cells) if (cells := _sample(column)) else None


def _has_models(cells: Sequence[str]) -> bool:
    return sum(bool(normalise.models(cell)) and not _CODE.fullmatch(cell) for cell in cells) > _OFTEN * len(cells)


def _are_firms(cells: Sequence[str]) -> bool:
    return sum(bool(normalise.LEGAL_FORM.search(normalise.name(cell))) for cell in cells) > _OFTEN * len(cells)


def _with_traits(field: Field, cells: Sequence[str]) -> Field:
    if field.kind is Kind.NAME:
        return field._replace(firms=_are_firms(cells))
    common = field.kind in (Kind.CATEGORY, Kind.SEX, Kind.YEAR)
    return field._replace(common=common or (field.kind not in NAMING_KINDS and _agreement(cells) > _COMMON))


def infer_fields(columns: Sequence[pl.Series], kinds: Mapping[str, Kind], keep_row_keys: bool = False) -> list[Field]:
    """The fields among columns of text, with the `kinds` that the user gave. Empty columns and row keys are none."""
    fields, samples = [], {column.name: _sample(column) for column in columns}
    for column in columns:
        if cells := samples[column.name]:
            kind = kinds.get(column.name) or _kind(column.name, cells)
            if keep_row_keys or column.name in kinds or not _is_row_key(column, kind):
                fields.append(Field(column.name, kind, kind in (Kind.DATE, Kind.STAMP) and _is_month_first(cells)))
    if len(fields) > MAX_FIELDS:
        raise DriftmillError(f"{len(fields)} columns are too many to match on; choose at most {MAX_FIELDS} with --use")
    fields, by_name = _with_births(fields, samples), {column.name: column for column in columns}
    given = {field.name: field for field in fields if field.name in kinds}
    fields = _with_people(fields, by_name, samples)
    fields = [given.get(field.name, field) for field in _with_name(_with_stamps(fields), by_name)]
    fields = [_with_traits(field, samples[field.name]) for field in fields]
    if worded := [f.name for f in fields if f.kind in (Kind.NAME, Kind.TEXT) and _has_models(samples[f.name])]:
        fields.append(Field(worded[0], Kind.MODEL, sources=tuple(worded[1:])))
    return sorted(fields, key=lambda field: list(Kind).index(field.kind))
