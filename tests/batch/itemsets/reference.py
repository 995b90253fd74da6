"""Slow and obvious twins of the miners, on Python sets."""

from fractions import Fraction
from itertools import combinations


def covers(baskets):
    rows = {}
    for row, basket in enumerate(baskets):
        for item in basket:
            rows.setdefault(item, set()).add(row)
    return rows


def subsets(items, most=None):
    return (frozenset(c) for size in range(1, (most or len(items)) + 1) for c in combinations(items, size))


def brute_force(baskets, min_count):
    counts = {s: sum(s <= set(basket) for basket in baskets) for s in subsets(list(covers(baskets)))}
    return {itemset: count for itemset, count in counts.items() if count >= min_count}


def eclat(baskets, min_count):
    found = {}

    def extend(prefix, family):
        for at, (item, rows) in enumerate(family):
            found[prefix | {item}] = len(rows)
            later = ((other, rows & theirs) for other, theirs in family[at + 1 :])
            extend(prefix | {item}, [member for member in later if len(member[1]) >= min_count])

    frequent = [member for member in covers(baskets).items() if len(member[1]) >= min_count]
    extend(frozenset(), sorted(frequent, key=lambda member: len(member[1])))
    return found


def closed(frequent):
    matched = {s - {item} for s, count in frequent.items() for item in s if frequent.get(s - {item}) == count}
    return {s: count for s, count in frequent.items() if s not in matched}


def maximal(frequent):
    extended = {s - {item} for s in frequent for item in s}
    return {s: count for s, count in frequent.items() if s not in extended}


def rules(baskets, min_count, min_confidence, max_consequent=1, negative=False):
    """{(X, Y, form): (count, support, confidence, lift, leverage, conviction)}, straight from the definitions."""
    frequent, n = eclat(baskets, min_count), len(baskets)
    rows = {s: {row for row, basket in enumerate(baskets) if s <= set(basket)} for s in frequent}
    forms = [(False, False), (False, True), (True, False), (True, True)][: 4 if negative else 1]
    found = {}
    for x, y in ((x, y) for x in frequent for y in frequent if len(y) <= max_consequent and not x & y):
        for not_x, not_y in forms:
            left = set(range(n)) - rows[x] if not_x else rows[x]
            right = set(range(n)) - rows[y] if not_y else rows[y]
            count = len(left & right)
            if count < min_count or Fraction(count, len(left)) < Fraction(str(min_confidence)):
                continue
            confidence, expected = Fraction(count, len(left)), Fraction(len(right), n)
            if confidence > expected or not (not_x or not_y):
                conviction = (1 - expected) / (1 - confidence) if confidence < 1 else float("inf")
                leverage = Fraction(count, n) - Fraction(len(left), n) * expected
                measures = (count, Fraction(count, n), confidence, confidence / expected, leverage, conviction)
                found[x, y, f"{'not ' * not_x}X => {'not ' * not_y}Y"] = tuple(map(float, measures))
    return found


def without_redundant(found):
    return {
        (x, y, form): measures
        for (x, y, form), measures in found.items()
        if not any(part != x and found.get((part, y, form), (0, 0, -1))[2] >= measures[2] for part in subsets(x))
    }


def signed(baskets, min_count, min_confidence, max_length):
    """MR-CEPNR's itemsets by a plain Eclat on sets of rows, as {frozenset of "y" and "not y": count}."""
    rows, n, found = covers(baskets), len(baskets), {}

    def extend(prefix, family):
        for at, (name, _, own) in enumerate(family):
            itemset, below = prefix | {name}, []
            found[itemset] = len(own)
            for _, y, _ in family[at + 1 :] if len(itemset) < max_length else ():
                both = own & rows[y]
                lift = Fraction(len(both) * n, len(own) * len(rows[y]))
                member = (str(y), y, both) if not prefix or lift > 1 else (f"not {y}", y, own - both)
                sure = lift != 1 and Fraction(len(member[2]), len(own)) >= Fraction(str(min_confidence))
                if len(member[2]) >= min_count and (not prefix or sure):
                    below.append(member)
            extend(itemset, below)

    extend(frozenset(), [(str(y), y, rows[y]) for y in sorted(rows) if len(rows[y]) >= min_count])
    return found


def as_itemsets(table):
    found = {frozenset(items): count for items, count in table.select("items", "count").iter_rows()}
    assert len(found) == table.height
    return found


def as_rules(table):
    measures = ("count", "support", "confidence", "lift", "leverage", "conviction")
    found = {
        (frozenset(row["antecedent"]), frozenset(row["consequent"]), row.get("form", "X => Y")): tuple(
            row[name] for name in measures
        )
        for row in table.iter_rows(named=True)
    }
    assert len(found) == table.height
    return found
