"""The horizontal layout: baskets as rows of members, and for each member the spans of its rows.

BasketRows are short and of any length, so the end of a loop over one is a branch that the processor guesses wrong. Each
loop here runs over all cells instead, and tells the end of a row by arithmetic.
"""

from typing import NamedTuple

import numpy as np

from ....core.jit.kernels import BLOCK_BYTES, Array, copy_over, kernel, prefetch, signed, step, unsigned
from ....formats.baskets.item_lists import NO_ITEM, ItemLists
from .eclat_families import Family, OutOfRoom

END = 0  # Ends a row of members. No member has this number.
_AHEAD = 24  # BasketRows lie all over the memory, so each is asked for this far ahead in the spans.


class BasketRows(NamedTuple):
    """A sparse family's baskets."""

    cells: Array  # members, each row followed by END
    spans: Array  # for one member after another, where its rows start and stop in `cells`; then a pair to spare


@step
def _fill_spans(rows: BasketRows, members: Array, family: Family, cursors: Array, to_sort: bool) -> None:
    """Let each span run from after its member to the end of the row. Rows `to_sort` end in their length, not END."""
    cells, spans, size = rows.cells, rows.spans, 0
    for member in range(family.first, family.stop):
        members[member]["start"] = size
        cursors[member] = size = size + 2 * members[member]["count"]
    end = 0
    for at in range(len(cells) - 1, -1, -1):
        cell = cells[unsigned(at)]
        cursors[END] = size + 2
        cursors[cell] = span = signed(cursors[cell]) - 2
        end = at if cell == END else end
        prefetch(spans, span - _AHEAD)
        spans[unsigned(span)], spans[unsigned(span + 1)] = at + 1, end + 1
        if to_sort:
            cells[unsigned(end)] = end - at


@step
def _widen_spans(rows: BasketRows, cursors: Array) -> None:
    start, spare = 0, len(rows.spans) - 2
    for at in range(len(rows.cells)):
        cell = rows.cells[at]
        cursors[END] = spare
        span = signed(cursors[cell])
        prefetch(rows.spans, span + _AHEAD)
        rows.spans[unsigned(span)], cursors[cell] = start, span + 2
        start = at + 1 if cell == END else start


@step
def _sort_rows(rows: BasketRows, members: Array, family: Family) -> None:
    """A row's last cell counts its places still to fill, and so is END again once the row is sorted."""
    cells, spans = rows.cells, rows.spans
    for member in range(family.first, family.stop):
        first = members[member]["start"]
        for span in range(first, first + 2 * members[member]["count"], 2):
            prefetch(cells, signed(spans[unsigned(min(span + _AHEAD + 1, len(spans) - 1))]) - 1)
            end = signed(spans[unsigned(span + 1)]) - 1
            left = signed(cells[unsigned(end)])
            cells[unsigned(end - left)], cells[unsigned(end)] = member, left - 1
            spans[unsigned(span)] = end - left + 1


@kernel
def index_rows(
    rows: BasketRows, members: Array, family: Family, cursors: Array, whole_rows: bool, in_order: bool
) -> None:
    """Fill in the spans: whole rows, or else only the members after their own, for which rows are put in order."""
    to_sort = not (whole_rows or in_order)
    _fill_spans(rows, members, family, cursors, to_sort)
    if whole_rows:
        _widen_spans(rows, cursors)
    elif to_sort:
        _sort_rows(rows, members, family)
    cursors[family.first : family.stop] = 0


@kernel
def _lay_out(lists: ItemLists, ranks: Array, ends_before: Array, cells: Array) -> int:
    for offset in lists.offsets:
        ends_before[unsigned(offset)] = 1
    size = 0
    for at in range(len(lists.items)):
        rank = ranks[unsigned(lists.items[at])]
        cells[unsigned(size)] = rank + 1
        size += rank != NO_ITEM
        cells[unsigned(size)] = END
        size += ends_before[at + 1]
    return size


def lay_out(lists: ItemLists, ranks: Array, members: Array, family: Family, whole_rows: bool) -> BasketRows:
    """The rows of the first family, in which the item of rank r is member r + 1."""
    occurrences = int(members["count"].sum())
    cells, spans = np.empty(occurrences + lists.size + BLOCK_BYTES, np.uint32), np.empty(2 * occurrences + 2, np.uint32)
    size = _lay_out(lists, ranks, np.zeros(len(lists.items) + 1, np.uint8), cells)
    index_rows(BasketRows(cells[:size], spans), members, family, np.empty(len(members), np.uint32), whole_rows, False)
    return BasketRows(cells, spans)


@step
def copy_spans(cells: Array, spans: Array, target: Array) -> int:
    """Put the spans one after another, and return how many cells that makes."""
    size = 0
    for span in range(0, len(spans), 2):
        start, stop = signed(spans[unsigned(span)]), signed(spans[unsigned(span + 1)])
        prefetch(cells, signed(spans[unsigned(min(span + _AHEAD, len(spans) - 2))]))
        if size + stop - start + BLOCK_BYTES > len(target):
            raise OutOfRoom
        copy_over(target, size, cells, start, stop - start)
        size += (stop - start) * (stop - start > 1)  # A row with nothing but its END is left out.
    return size
