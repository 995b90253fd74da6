"""Eclat on bitmaps: the next family comes from intersecting one member's baskets with those of the others."""

from ....core.jit.kernels import Array, kernel, popcount, signed, step, unsigned
from .eclat_families import CLOSED, FREQUENT, MAXIMAL, Family, OutOfRoom, Search, absorb, enlist, judge, reclaim, record
from .trie import HIDDEN


@step
def _and(bits: Array, target: int, a: int, b: int, words: int) -> int:
    if words == 1:  # Most searches end up here, where a loop would cost more than its body.
        bits[unsigned(target)] = both = bits[unsigned(a)] & bits[unsigned(b)]
        return popcount(both)
    count = 0
    if words <= 8:
        for word in range(8):
            if word == words:
                break
            bits[unsigned(target + word)] = both = bits[unsigned(a + word)] & bits[unsigned(b + word)]
            count += popcount(both)
        return count
    for word in range(words):
        both = bits[unsigned(a + word)] & bits[unsigned(b + word)]
        bits[unsigned(target + word)] = both
        count += popcount(both)
    return count


@step
def _within(bits: Array, a: int, b: int, words: int) -> bool:
    word = 0
    while word < words and not bits[unsigned(a + word)] & ~bits[unsigned(b + word)]:
        word += 1
    return word == words


@kernel
def intersect(search: Search, family: Family, heads: tuple[int, int], free: int, words: int) -> bool:
    """Search below the members `heads`, with `bits[free:]` to spare. Say if all members are frequent together."""
    goal, members, bits = search.goal, search.members, search.bits
    size = family.stop - family.first
    if free + size * words > len(bits) or family.stop + size > len(members):
        raise OutOfRoom
    first_node, optional = record(search, family, heads), family.optional
    if goal.kind == FREQUENT and family.length + 1 == goal.max_length:
        return False
    for head in range(heads[0], heads[1]):
        count = signed(members[unsigned(head)]["count"])
        if count == family.baskets:
            optional += 1
            continue
        own = members[unsigned(head)]["start"]
        top = node = first_node + head - heads[0]
        nodes, itemsets = search.progress[0]["nodes"], search.progress[0]["itemsets"]
        length, stop, target, searchable = family.length + 1, family.stop, free, False
        for other in range(head + 1, family.passed):
            member, together = members[unsigned(other)], count
            if member["count"] != family.baskets:
                together = _and(bits, target, own, member["start"], words)
            if goal.kind != FREQUENT and together == count:
                node, length = absorb(search, node, member["item"]), length + 1
            else:
                enlist(search, stop, member["item"], together, target)
                frequent = together >= goal.min_count
                stop, target = stop + frequent, target + words * frequent
                searchable |= frequent & (together < count)

        passed, closed, earlier = stop, True, head - family.first
        for i in range(0 if goal.kind == FREQUENT else earlier + family.stop - family.passed):
            member = members[unsigned(head - 1 - i if i < earlier else family.passed + i - earlier)]
            if goal.kind == CLOSED and (not searchable or member["count"] + count - family.baskets >= goal.min_count):
                # An intersection could not rule the item out, or nothing is left to search. So it is spared.
                closed = member["count"] < count or not _within(bits, own, member["start"], words)
                enlist(search, stop, 0, min(member["count"], count), member["start"])
                stop += searchable
            else:
                together = _and(bits, target, own, member["start"], words)
                enlist(search, stop, 0, together, target)
                frequent, closed = together >= goal.min_count, together < count
                stop, target = stop + frequent, target + words * frequent
            if not closed or (stop > passed and not searchable):
                break

        below = Family(node, count, length, optional, family.stop, passed, stop)
        whole = passed == family.stop
        if judge(search, below, closed):
            if goal.kind == FREQUENT and (not searchable or passed - family.stop == 1):
                record(search, below, (below.first, below.passed))
            else:
                whole = intersect(search, below, (below.first, below.passed), target, words)
        reclaim(search, top, nodes, itemsets)
        later = family.passed - head - 1
        if goal.kind == MAXIMAL and whole and passed - family.stop + length - family.length - 1 == later:
            for skipped in range(top + 1, top + heads[1] - head):  # All that is left lies within the set just found.
                search.trie[skipped]["count"] = HIDDEN
            return head == family.first
    return False


@kernel
def is_dense(family: Family, rows: int, cells: int, min_count: int) -> bool:
    """Whether bitmaps beat projection, from a rough count of the steps each would take."""
    heads, size, words = family.passed - family.first, family.stop - family.first, (rows + 63) // 64
    pairs, density = heads * (size - heads / 2), (cells - rows) / (rows * size)
    # Where longer itemsets are likely frequent, most intersections lie deeper, and projection would shorten them.
    deeper = (rows * density**3 >= min_count) * heads / 3 * (heads / 4 if rows * density**5 >= min_count else 1)
    steps = pairs * (words + 4 + deeper * (1 - density) * max(words - 8, 0))
    return steps < 2 * cells * heads / size * (4 + cells / rows) and size * words <= 2 * cells
