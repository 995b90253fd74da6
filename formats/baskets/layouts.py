"""Baskets from a table, in any of the ways that people lay them out."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal, get_args

import numpy as np
import polars as pl

from ...core.errors import DriftmillError
from ..tables.reader import find_column, join_batches
from ..values.cells import MISSING, as_number, as_text, column_key
from .binning import FEW_VALUES, from_ordinary
from .item_lists import Baskets, ItemLists, concatenate, from_columns, named, offsets_of
from .orders import Note, OrderColumns, Respell, from_orders, texts
from .python_lists import from_lists, json_basket

LayoutName = Literal["lines", "long", "lists", "onehot", "table"]

MAX_BINS = 1000
SAMPLE_ROWS = 2000
_PRESENT = ("1", "1.0", "1,0", "true", "t", "yes", "y", "x")
FLAGS = frozenset((*_PRESENT, "0", "0.0", "0,0", "false", "f", "no", "n", *map(str.lower, MISSING)))
NUMBERED_COLUMN = re.compile(r"(?i)\s*((item|product|column|v)[\s_.-]*\d+|item\(s\))\s*")
_BASKET_NAME = "(order|transaction|trans|basket|invoice|bill|receipt|cart|session|ticket)(id|no|nr|number)?|tid"
_ITEM_NAMES = ("(item|product|article)(name|description)?", "(item|product|article)(id|no|code)|sku|stockcode")
_PRODUCT_NAME = "(item|product|article)?(description|desc)|(item|product|article)(name|title)?"
_QUANTITY_NAME = "(item|order)?(quantity|qty|units)(sold|ordered|shipped)?"
_ROW_NAME = r"|unnamed0|column1|index|level0|indexlevel0|row(id|no|number|names?)?|id|no|nr"
_LIST_NAME = "items|products|basket|itemlist"
_MANY_VALUES = 50
_NUMBER = re.compile(r"[^\w,]*\d[\d\s.'’]*(,\d+|(,\d{3})+(\.\d+)?)[^\d,]*")  # with a comma, and maybe a unit
_MAY_BE_IDS = re.compile(r"\d+(,(0|[1-9]\d*))+")


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What the user says of the input. Whatever is left open is detected."""

    layout: LayoutName | None = None
    basket_column: str | Sequence[str] = ()
    item_column: str | None = None
    quantity_column: str | None = None
    ignore: str | Sequence[str] = ()
    category: str | Sequence[str] = ()
    bins: int = 4
    match_case: bool = False

    def __post_init__(self) -> None:
        if self.layout not in (None, *get_args(LayoutName)):
            raise DriftmillError(f"layout must be one of {', '.join(get_args(LayoutName))}")
        if not 2 <= self.bins <= MAX_BINS:
            raise DriftmillError(f"bins must be from 2 to {MAX_BINS}, not {self.bins}")

    def holds_items(self, column: str) -> bool:
        """Whether the column's cells name items. There, "101,205" is two items and not one number."""
        if self.item_column:
            return column_key(column) == column_key(self.item_column)
        return self.layout == "lists" or (self.layout != "table" and bool(_called([column], _LIST_NAME, *_ITEM_NAMES)))

    @property
    def is_about_columns(self) -> bool:
        """Whether the user takes the input for a table with a header."""
        named = self.basket_column or self.item_column or self.quantity_column or self.ignore or self.category
        return bool(named or self.layout not in (None, "lines"))


def _find_all(columns: Sequence[str], names: str | Sequence[str]) -> list[str]:
    return [find_column(columns, name) for name in ([names] if isinstance(names, str) else names)]


def _called(columns: Sequence[str], *patterns: str) -> str | None:
    """The first column whose letters and digits match the first pattern that any does."""
    matching = (c for pattern in patterns for c in columns if re.fullmatch(pattern, re.sub(r"\W", "", column_key(c))))
    return next(matching, None)


def is_list_header(names: Sequence[str]) -> bool:
    """Whether the names are like `items` or `TID,Items`."""
    *key, last = names
    return len(key) <= 1 and bool(_called([last], _LIST_NAME)) and all(_called([n], _BASKET_NAME, "id") for n in key)


def item_name(names: Sequence[str]) -> str | None:
    """The name that is most like `product`."""
    return _called(names, *_ITEM_NAMES, "description", _LIST_NAME)


def names_baskets(names: Sequence[str]) -> bool:
    """Whether any of the names is like `order_id`, `product` or `item2`."""
    return bool(item_name(names) or _called(names, _BASKET_NAME, "id")) or any(map(NUMBERED_COLUMN.fullmatch, names))


def repeat(rows: Sequence[Sequence[str]]) -> bool:
    """Whether many rows have a value twice, as answers on one scale do and baskets do not."""
    filled = ([cell for cell in row if cell not in MISSING] for row in rows)
    return 10 * sum(len(set(row)) < len(row) for row in filled) > len(rows)


def wander(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the cells are like items, which turn up at any place in a row. A table's values keep to a column."""
    cells = [(cell, place) for row in rows for place, cell in enumerate(row) if cell not in MISSING]
    counts, places = Counter(cell for cell, _ in cells), Counter(cell for cell, _ in set(cells))
    recurring = [cell for cell, _ in cells if counts[cell] > 1]
    return 3 * sum(places[cell] > 1 for cell in recurring) > len(recurring) and not repeat(rows)


def _flags(table: pl.DataFrame) -> pl.DataFrame:
    """True where an item is present, false where it is absent, and null where the cell is not a flag."""

    def flag(position: int, dtype: pl.DataType) -> pl.Expr:
        cell = pl.nth(position)
        if dtype.is_nested():
            return pl.when(cell.is_null()).then(cell.is_not_null())
        if dtype.is_numeric() or dtype == pl.Boolean:
            number = cell.cast(pl.Float32).fill_nan(0).fill_null(0)
            return pl.when((number == 0) | (number == 1)).then(number == 1)
        text = cell.cast(pl.String).fill_null("").str.normalize("NFKC").str.strip_chars().str.to_lowercase()
        number = text.cast(pl.Float32, strict=False)
        return (
            pl.when(text.is_in(list(FLAGS))).then(text.is_in(_PRESENT)).when(number.is_in([0.0, 1.0])).then(number == 1)
        )

    return table.select(flag(*column) for column in enumerate(table.dtypes))


def _is_remarks(column: pl.Series) -> bool:
    return bool(_called([column.name], "(remark|note|comment)s?"))


def _row_names(table: pl.DataFrame, flags: pl.DataFrame) -> list[str] | None:
    """In a one-hot table, the columns that only name or describe the rows. None if the table is not one-hot."""
    others = [column.name for column in flags if column.has_nulls()]
    names_rows = len(others) <= 2 and all(table[name].is_unique().all() or _is_remarks(table[name]) for name in others)
    return others if names_rows and table.width - len(others) > len(others) else None


def counts_rows(column: pl.Series) -> bool:
    """Whether the cells are 0, 1, 2, ... or 1, 2, 3, ..., for at least three rows."""
    numbers = as_number(column).fill_null(-1).to_numpy() if len(column) > 2 and not column.dtype.is_nested() else None
    return numbers is not None and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())


def _row_numbers(table: pl.DataFrame) -> list[str]:
    """The columns that only number the rows. Under a name such as `Unnamed: 0`, filtering may have left gaps."""

    def numbers_rows(column: pl.Series) -> bool:
        if _called([column.name], _ROW_NAME) is None or column.dtype.is_nested() or len(column) <= 2:
            return counts_rows(column) and not NUMBERED_COLUMN.fullmatch(column.name) and len(column) > FEW_VALUES
        return bool(as_text(column).str.contains(r"^\d+$").fill_null(False).all() and column.is_unique().all())

    leading = table.head(SAMPLE_ROWS).get_columns()[: min(table.width - 1, 2)]
    return [column.name for column in leading if numbers_rows(column)]


def _numbered(table: pl.DataFrame) -> list[str]:
    return [name for name in table.columns if NUMBERED_COLUMN.fullmatch(name) or name.isdigit()]


def _holds_lists(column: pl.Series) -> bool:
    if column.dtype != pl.String:
        return column.dtype in (pl.List, pl.Array)
    return bool(column.count()) and bool(column.drop_nulls().head(100).str.contains(r"^\s*\[.*\]\s*$").all())


def _list_mark(cells: pl.Series) -> str | None:
    marks = {mark: cells.str.contains(mark, literal=True).sum() for mark in ",;|"}
    return max(marks, key=marks.__getitem__) if any(marks.values()) else None


def _unnamed_lists(table: pl.DataFrame) -> str | None:
    """The column whose cells look like lists of items, whatever it is called. It raises if they may be none."""
    for column in table.head(SAMPLE_ROWS):
        if column.dtype != pl.String or not (mark := _list_mark(cells := as_text(column).drop_nulls())):
            continue
        rows = [[item.strip() for item in cell.split(mark)] for cell in cells]
        # As a table, a column alone beside the rows' names would give no pair of items.
        others = (other for other in table if other.name != column.name)
        alone = table.width <= 3 and all(other.n_unique() in (1, table.height) for other in others)
        marked = cells.filter(cells.str.contains(mark, literal=True)).to_list()
        numbers = all(map(_NUMBER.fullmatch, marked))
        decimals = numbers and any(len(item) != 3 for row in rows for item in row[1:])
        if numbers and (not all(map(_MAY_BE_IDS.fullmatch, marked)) or (decimals and not alone)):
            continue
        if alone and not numbers:
            return column.name
        if alone or wander(rows):
            raise DriftmillError(
                f"cannot tell if {marked[0][:60]!r} in column {column.name!r} is a list of items or one value; "
                "name the column with --item-column to take its cells as baskets, or use --layout table"
            )
    return None


def _detect(table: pl.DataFrame, basket: list[str], item: str | None) -> tuple[LayoutName, str | None]:
    """The layout, and the column of the items if that was given or took finding."""
    if basket or item:
        return "long" if basket or _is_long(table, item) else "lists", item
    if layout := _declared(table):
        return layout, None
    if item := _unnamed_lists(table):
        return "lists", item
    first = table.to_series(0)
    pairs = table.width == 2 and _MANY_VALUES < first.n_unique() < 0.9 * table.height and not first.dtype.is_float()
    if table.width <= 5 and (pairs or _called(table.columns, *_ITEM_NAMES)):
        raise DriftmillError(
            f"cannot tell if the rows of {', '.join(table.columns)} are parts of baskets; name the basket column and "
            "the item column (--basket-column, --item-column), or use --layout table for one basket a row"
        )
    return "table", None


def _declared(table: pl.DataFrame) -> LayoutName | None:
    """The layout that the columns' names or types show."""
    if any(map(_holds_lists, table)):
        return "lists"
    if _row_names(table, _flags(table)) is not None:
        return "onehot"
    if len(_numbered(table)) > table.width // 2:
        return "table" if all(dtype.is_float() for dtype in table.dtypes) else "lines"
    if _is_long(table, _called(table.columns, *_ITEM_NAMES, "description")):
        return "long"
    listed = _called(table.columns, _LIST_NAME)
    if listed and (table.width <= 2 or _list_mark(as_text(table[listed]))):
        return "long" if table.width > 1 and _is_long(table, listed) else "lists"
    return None


def _is_long(table: pl.DataFrame, item: str | None) -> bool:
    basket = _called([name for name in table.columns if name != item], _BASKET_NAME)
    return bool(basket and item and not _holds_lists(table[item]) and table[basket].is_duplicated().any())


def _json_baskets(cells: Iterable[str | None]) -> Iterator[list[object]]:
    for number, text in enumerate(cells, 1):
        basket = json_basket(text or "[]")
        if basket is None:
            raise DriftmillError(f"basket {number} is not a JSON array of texts and numbers")
        yield basket


def from_list_columns(columns: Iterator[pl.Series]) -> Baskets:
    """Each cell is a basket: a list, a JSON array, or items with commas, semicolons, bars or else spaces between."""
    first = next(columns)
    columns = chain([first], columns)
    if first.dtype in (pl.List, pl.Array):
        lists = (column.arr.to_list() if column.dtype == pl.Array else column for column in columns)
        if first.dtype.inner.is_integer():  # type: ignore[attr-defined]
            baskets = from_columns(lists)
            return named(baskets.lists, list(map(int, baskets.labels)))
        return from_columns(lists, cells=False)
    if _holds_lists(first):
        return from_lists(_json_baskets(chain.from_iterable(map(as_text, columns))))
    mark = _list_mark(as_text(first)) or " "
    return from_columns(as_text(column).str.split(mark) for column in columns)


def _from_onehot(tables: Iterable[pl.DataFrame], respell: Respell) -> Baskets:
    parts, codes, rows = [], dict[str, int](), 0
    for table in tables:
        flags = _flags(table)
        for column in flags:
            if column.has_nulls():  # A quantity says that the item is there.
                quantities = as_number(respell(table.select(column.name)).to_series())
                flags = flags.with_columns(column := column.fill_null(quantities > 0))
            if column.has_nulls():
                row = rows + column.is_null().arg_true()[0] + 1
                raise DriftmillError(
                    f"row {row} of {column.name!r} is no flag; ignore the column, or use --layout table"
                )
        present = flags.to_numpy(order="c").reshape(table.height, flags.width)
        items = np.array([codes.setdefault(name, len(codes)) for name in flags.columns], np.int32)
        parts.append(ItemLists(offsets_of(present.sum(axis=1)), items[present.nonzero()[1]]))
        rows += table.height
    return named(concatenate(parts), list(codes))


def _from_lines(first: pl.DataFrame, tables: Iterable[pl.DataFrame], note: Note) -> Baskets:
    """Beside numbered columns, any other holds an id or a date, unless it has the same items."""
    numbered = [name for name in _numbered(first) if name != "Item(s)"]  # That one holds the length.
    cells = texts(first.head(SAMPLE_ROWS), first.columns)
    words = {cell for name in numbered for cell in cells[name].drop_nulls() if not cell.isdigit()}
    names = [name for name in first.columns if not numbered or name in numbered or words.intersection(cells[name])]
    if others := [name for name in first.columns if name not in names]:
        note(f"took no items from {', '.join(map(repr, others))}")
    return from_columns(texts(table, names).select(pl.concat_list(pl.all())).to_series() for table in tables)


def _order_columns(columns: list[str], basket: list[str], item: str | None, quantity: str | None) -> OrderColumns:
    basket = basket or [_called([name for name in columns if name != item], _BASKET_NAME) or columns[0]]
    others = [name for name in columns if name not in basket]
    item = item or (others[0] if len(others) == 1 else item_name(others))
    if item is None or item in basket:
        raise DriftmillError(f"name the item column (--item-column) among {', '.join(others[:20])}")
    others.remove(item)
    quantity = find_column(others, quantity) if quantity else _called(others, _QUANTITY_NAME)
    name = None if _called([item], _PRODUCT_NAME) else _called(others, _PRODUCT_NAME)
    return OrderColumns(basket, item, quantity, name)


def from_tables(
    batches: Iterable[pl.DataFrame], wanted: Layout, note: Note, respell: Respell = lambda table: table
) -> tuple[Baskets, LayoutName]:
    """The baskets, and the layout they were found in. The first batch decides that.

    `respell` puts a file's numbers into their plain spelling, in the columns that turn out to hold amounts.
    """
    batches = iter(batches)
    first = next(batches)
    ignored = _find_all(first.columns, wanted.ignore)
    tables = (table.drop(ignored, strict=False) for table in chain([first], batches))
    first = first.drop(ignored)
    if not first.width:
        raise DriftmillError("there is no column to take items from")
    basket = _find_all(first.columns, wanted.basket_column)
    item = find_column(first.columns, wanted.item_column) if wanted.item_column else None
    layout, item = (wanted.layout, item) if wanted.layout else _detect(first, basket, item)
    if layout == "long":
        order = _order_columns(first.columns, basket, item, wanted.quantity_column)
        if not (wanted.basket_column and wanted.item_column):
            note(f"read {order.item!r} as the items and {', '.join(map(repr, order.basket))} as their baskets")
        return from_orders(tables, order, note, respell), layout
    if layout == "lists":
        lists = [column.name for column in first if _holds_lists(column)]
        item = item or _called(lists or first.columns, _LIST_NAME) or (lists or first.columns)[-1]
        if not wanted.item_column and first.width > 1:
            note(f"read each cell of {item!r} as a basket")
        columns = (table[item] if item in table else texts(table, [item])[item] for table in tables)
        return from_list_columns(columns), layout
    if layout == "onehot":
        skipped = _row_names(first, _flags(first)) or []
        if skipped:
            note(f"took {' and '.join(map(repr, skipped))} to name the rows, not to be an item")
        return _from_onehot((table.drop(skipped, strict=False) for table in tables), respell), layout
    if numbering := [name for name in _row_numbers(first) if name not in _find_all(first.columns, wanted.category)]:
        note(f"took {' and '.join(map(repr, numbering))} to number the rows, not to be an item")
        first, tables = first.drop(numbering), (table.drop(numbering, strict=False) for table in tables)
    if layout == "lines":
        return _from_lines(first, tables, note), layout
    if not wanted.is_about_columns:
        note(f"read it as a table with the columns {', '.join(first.columns[:5])}{', ...' * (first.width > 5)}")
    table, categories = join_batches(tables), _find_all(first.columns, wanted.category)
    return from_ordinary(table.with_columns(respell(table.drop(categories))), wanted.bins, categories), layout
