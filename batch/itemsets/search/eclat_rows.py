"""Eclat on rows: the next family comes from copying out one member's baskets and counting what is in them."""

from typing import NamedTuple

import numpy as np

from ....core.jit.kernels import ONE, Array, bit, kernel, popcount, signed, step, unsigned
from .basket_rows import END, BasketRows, copy_spans, index_rows
from .eclat_bitmaps import intersect, is_dense
from .eclat_families import FREQUENT, Family, OutOfRoom, Search, absorb, enlist, judge, reclaim, record

_DROPPED = -1


class Tallies(NamedTuple):
    """Scratch space by member. Between uses `counts` is 0 and `renamed` is `_DROPPED`, for all but END."""

    counts: Array
    renamed: Array
    frequent: Array


def tallies_for(members: int) -> Tallies:
    renamed = np.full(members, _DROPPED, np.int32)
    renamed[END] = END
    return Tallies(np.zeros(members, np.uint32), renamed, np.empty(members, np.uint32))


@step
def _shell_sort(values: Array) -> None:
    """numba's own sort allocates."""
    gap = len(values)
    while gap > 1:
        gap = gap // 3 + 1 if gap > 8 else 1
        for i in range(gap, len(values)):
            value = values[i]
            while i >= gap and values[i - gap] > value:
                values[i] = values[i - gap]
                i -= gap
            values[i] = value


@step
def _scan(tallies: Tallies, start: int, stop: int, min_count: int, found: int) -> int:
    for member in range(start, stop):
        tallies.frequent[unsigned(found)] = member
        found += tallies.counts[unsigned(member)] >= min_count
    return found


@step
def _count_in_words(cells: Array, counts: Array, bits: Array, start: int, stop: int) -> None:
    """Count up to 64 rows by making each member's bitmap, `bits[member]`. Those are then ready to intersect."""
    for member in range(start, stop):
        bits[unsigned(member)] = 0
    row = ONE
    for cell in cells:
        bits[cell] |= row
        row <<= np.uint64(cell == END)
    for member in range(start, stop):
        counts[unsigned(member)] = popcount(bits[unsigned(member)])


@step
def _tally(search: Search, family: Family, head: int, cells: Array, tallies: Tallies) -> tuple[int, int, bool]:
    """List the frequent members, those that can extend `head` first and in order.

    Return how many can, how many there are, and whether they got their bitmaps on the way.
    """
    counts, frequent, min_count = tallies.counts, tallies.frequent, search.goal.min_count
    first = head + 1 if search.goal.kind == FREQUENT else family.first
    if family.stop - first < len(cells):  # Then it is quicker to look at every member than to watch the counts.
        in_words = search.members[head]["count"] <= 64
        if in_words:
            _count_in_words(cells, counts, search.bits, first, family.stop)
        else:
            for cell in cells:
                counts[cell] += 1
        later = _scan(tallies, head + 1, family.passed, min_count, 0)
        found = _scan(tallies, first, head, min_count, later)
        return later, _scan(tallies, family.passed, family.stop, min_count, found), in_words
    counts[END], found, later = min_count, 0, 0
    for cell in cells:
        counts[cell] = count = counts[cell] + 1
        if count == min_count:
            frequent[unsigned(found)] = cell
            found += cell != head
    for i in range(found):
        member = frequent[i]
        if head < member < family.passed:
            frequent[i], frequent[unsigned(later)] = frequent[unsigned(later)], member
            later += 1
    _shell_sort(frequent[:later])
    return later, found, False


@step
def _clear(cells: Array, own_counts: Array, counts: Array) -> None:
    if len(own_counts) < 8 * len(cells):
        for i in range(len(own_counts)):
            own_counts[i] = 0
    else:
        for cell in cells:
            counts[cell] = 0


@step
def _rename(cells: Array, tallies: Tallies) -> tuple[int, int]:
    """Keep the next family's members, under their new numbers, and the rows that have any. Count cells and rows."""
    kept = size = rows = 0
    for i in range(len(cells)):
        cells[unsigned(kept)] = member = tallies.renamed[cells[i]]
        kept += member != _DROPPED
    previous = END
    for i in range(kept):
        cell = signed(cells[i])
        cells[unsigned(size)] = cell
        size += (cell | previous) != END
        rows += (cell == END) & (previous != END)
        previous = cell
    return size, rows


@step
def _fill_bitmaps(search: Search, family: Family, cells: Array, words: int) -> None:
    bits, size, row = search.bits, family.stop - family.first, 0
    if (size + 1) * words > len(bits):
        raise OutOfRoom
    bits[: size * words] = 0
    for member in range(size):
        search.members[family.first + member]["start"] = member * words
    for cell in cells:
        member = size if cell == END else cell - family.first
        bits[unsigned(member * words + (row >> 6))] |= bit(row)
        row += cell == END


@kernel
def project(
    search: Search, family: Family, heads: tuple[int, int], rows: BasketRows, tallies: Tallies, free: Array
) -> None:
    """Search below the members `heads` of a sparse family. `free` is room for the rows of the families below."""
    goal, members = search.goal, search.members
    if 2 * family.stop - family.first > len(members) or family.stop > len(search.bits):
        raise OutOfRoom
    first_node, optional = record(search, family, heads), family.optional
    if goal.kind == FREQUENT and family.length + 1 == goal.max_length:
        return
    for head in range(heads[0], heads[1]):
        count, span = signed(members[head]["count"]), members[head]["start"]
        if count == family.baskets:
            optional += 1
            continue
        top = node = first_node + head - heads[0]
        nodes, itemsets = search.progress[0]["nodes"], search.progress[0]["itemsets"]
        cells = free[: copy_spans(rows.cells, rows.spans[span : span + 2 * count], free)]
        later, found, in_words = _tally(search, family, head, cells, tallies)

        length, passed, stop, closed, searchable = family.length + 1, family.stop, family.stop, True, False
        for i, member in enumerate(tallies.frequent[:found]):
            together = signed(tallies.counts[member])
            if goal.kind == FREQUENT or together < count:
                enlist(search, stop, members[member]["item"], together, member)
                tallies.renamed[member] = stop
                stop, passed, searchable = stop + 1, passed + (i < later), searchable or together < count
            elif i < later:
                node, length = absorb(search, node, members[member]["item"]), length + 1
            else:
                closed = False
        deeper = closed and searchable and passed - family.stop > (goal.kind == FREQUENT)
        _clear(cells, tallies.counts[head if goal.kind == FREQUENT else family.first : family.stop], tallies.counts)
        size, kept_rows = _rename(cells[: len(cells) if deeper and not in_words else 0], tallies)
        for member in tallies.frequent[:found]:
            tallies.renamed[member] = _DROPPED

        below, extensions = Family(node, count, length, optional, family.stop, passed, stop), (family.stop, passed)
        if judge(search, below, closed):
            if not deeper:
                record(search, below, extensions)
            elif in_words:
                intersect(search, below, extensions, family.stop, signed(1))
            elif is_dense(below, kept_rows, size, goal.min_count):
                words = (kept_rows + 63) // 64
                _fill_bitmaps(search, below, free[:size], words)
                intersect(search, below, extensions, (stop - below.first) * words, words)
            else:
                used = size + 2 * (size - kept_rows + 1)
                if used > len(free):
                    raise OutOfRoom
                spans = free[size:used]
                index_rows(BasketRows(free[:size], spans), members, below, tallies.counts, goal.kind != FREQUENT, True)
                project(search, below, extensions, BasketRows(free, spans), tallies, free[used:])
        reclaim(search, top, nodes, itemsets)
