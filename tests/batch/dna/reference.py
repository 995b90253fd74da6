"""The paper's definitions, written the slow and obvious way."""

from functools import cache

from hypothesis import strategies as st

BASES = {
    **{base: base for base in "ACGT"},
    **{"R": "AG", "Y": "CT", "S": "CG", "W": "AT", "K": "GT", "M": "AC"},
    **{"B": "CGT", "D": "AGT", "H": "ACT", "V": "ACG", "N": "ACGT"},
}

texts = st.one_of(
    *(st.text(alphabet, min_size=1, max_size=30) for alphabet in ("AC", "ACGT", "AAACCCN", "".join(BASES)))
)


def level(symbol):
    return 3 if symbol == "-" else len(BASES[symbol])


@cache
def column_distance(x, y):
    general = 4 if "-" in (x, y) else len({*BASES[x], *BASES[y]})
    return 2 * general - level(x) - level(y)


def distance(xs, ys):
    """Needleman-Wunsch under the lattice cost."""
    row = [0]
    for y in ys:
        row.append(row[-1] + column_distance("-", y))
    for x in xs:
        above, row = row, [row[0] + column_distance(x, "-")]
        for j, y in enumerate(ys):
            both, x_only = above[j] + column_distance(x, y), above[j + 1] + column_distance(x, "-")
            row.append(min(both, x_only, row[j] + column_distance("-", y)))
    return row[-1]


def covers(general, member):
    """Whether the member can be laid along `general`, with gaps only at N."""
    placed = {0}
    for symbol in general:
        fitting = {i + 1 for i in placed if i < len(member) and set(BASES[member[i]]) <= set(BASES[symbol])}
        placed = fitting | placed if symbol == "N" else fitting
    return len(member) in placed


def loss(member, general):
    return sum(map(level, general)) - sum(map(level, member)) - level("-") * (len(general) - len(member))


def cheapest_pairs(sequences):
    """The least total distance over all ways to pair an even number of sequences."""
    between = cache(distance)

    @cache
    def best(rest):
        options = (between(rest[0], rest[i]) + best(rest[1:i] + rest[i + 1 :]) for i in range(1, len(rest)))
        return min(options, default=0)

    return best(tuple(sequences))
