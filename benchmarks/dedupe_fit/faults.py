"""Add duplicates to a clean table. Each table draws its own mix of faults, so that the networks learn to read it."""

import re

import polars as pl

from benchmarks.records import Maker

_NUMBER = re.compile(r"-?\d*\.\d+")
_DATE = re.compile(r"(\d{4})-(\d\d)-(\d\d)")
SHORT_FORMS = {"street": "Str", "avenue": "Av", "north": "N", "and": "&", "systems": "Sys", "technologies": "Tech"}
STOCK_WORDS = ("The", "Inc", "Ltd", "Group", "Co", "New", "(old)", "Mr", "Dr", "LLC", "USA", "Center", "Main")
KEY_HEADERS = ("id", "row_id", "record", "key")


def spread(make, low, high):
    """A number between the two, uniform in its logarithm."""
    return low * (high / low) ** make.random()


class Faults:
    """The habits of the people who typed one table."""

    def __init__(self, make: Maker, table: pl.DataFrame, identifying: bool):
        self.make, self.identifying = make, identifying
        self.cells = {column.name: column.drop_nulls().to_list() or [None] for column in table}
        level = 0 if make.random() < 0.08 else spread(make, 0.03, 0.4)
        shares = {self.typo: 1, self.blank: 0.7, self.shorten: 0.5, self.drop_word: 0.4, self.add_word: 0.25}
        shares |= {self.reorder: 0.15, self.join: 0.1, self.cut: 0.05, self.reformat: 0.4}
        if identifying:  # Otherwise a row with another value is simply another thing.
            shares[self.replace] = 0.3
        habits = {fault: level * share * make.maybe(0.65, spread(make, 0.4, 2.5), 0) for fault, share in shares.items()}
        evenness = make.choice((1.2, 2, 4))
        self.rates = {
            name: {fault: rate * spread(make, 1 / evenness, evenness) for fault, rate in habits.items()}
            for name in table.columns
        }
        # A row with another name is another thing, unless a second column identifies it as well.
        naming = [
            c.name for c in table if c.n_unique() > table.height / 2 and c.str.contains(r"\pL{3}|\d{7}|-.*-").any()
        ]
        if len(naming) < 3:
            for name in naming:
                self.rates[name].pop(self.replace, None)
        if identifying and level > 0.1 and make.random() < 0.25:  # Some columns are a matter of opinion.
            for name in table.columns:
                if name not in naming and make.random() < 0.3:
                    self.rates[name][self.replace] = make.uniform(0.2, 0.7)
        if make.random() < 0.2:  # One or two faults, made again and again.
            rate = make.choice((0.5, 1))
            self.rates = {name: {} for name in table.columns}
            for name in make.choices([*naming, *naming, *table.columns], k=make.randint(1, 2)):
                self.rates[name][make.choice((self.typo, self.typo, self.shorten, self.blank, self.add_word))] = rate
        for name in {"first_name", "name", "sex"} & set(table.columns):  # Or nothing would tell a copy from a twin.
            if self.replace in self.rates[name]:
                self.rates[name][self.replace] *= 0.3 if {"ssn", "email"} & set(table.columns) else 0.03
        self.most = make.choice((1, 1, 2, 3, 99)) if table.width > 2 else 2
        self.swaps = make.maybe(0.2, level / 2, 0)

    def copy(self, row):
        make, row = self.make, dict(row)
        hits = [(name, fault) for name in row for fault, rate in self.rates[name].items() if make.random() < rate]
        wrong = 0
        for name, fault in make.sample(hits, len(hits))[: self.most]:
            wrong += fault == self.replace
            is_all_there_is = fault in (self.blank, self.replace) and sum(map(bool, row.values())) < 3
            if row[name] and not is_all_there_is and (fault != self.replace or 4 * wrong <= len(row)):
                row[name] = fault(row[name], name)
        if len(row) > 2 and make.random() < self.swaps:
            first, second = list(row)[:2]
            row[first], row[second] = row[second], row[first]
        return row

    def _one_word(self, cell, change):
        words = cell.split() or [cell]
        at = self.make.randrange(len(words))
        return " ".join([*words[:at], change(words[at]), *words[at + 1 :]]).strip()

    def typo(self, cell, _name):
        if _NUMBER.fullmatch(cell) or (cell.isdigit() and not self.identifying):
            return cell
        for _ in range(self.make.choice((1, 1, 1, 1, 2))):
            if cell[-1].isalpha() and self.make.random() < 0.1:
                return cell[:-1] + self.make.choice("aensxy")
            # People seldom mistype the one number that tells a house or a model from the next.
            cell = self._one_word(cell, lambda word: word if word.isdigit() and " " in cell else self.make.typo(word))  # noqa: B023
        return cell

    def blank(self, _cell, _name):
        return None

    def shorten(self, cell, _name):
        if (known := " ".join(SHORT_FORMS.get(word.lower(), word) for word in cell.split())) != cell or " " not in cell:
            return known
        return self._one_word(cell, lambda word: word[: self.make.choice((1, 1, 3, 4))] if word.isalpha() else word)

    def drop_word(self, cell, _name):
        words = cell.split()
        if len(words) < 3:
            return cell
        return " ".join(words[:-1]) if self.make.random() < 0.5 else self._one_word(cell, lambda _: "")

    def add_word(self, cell, _name):
        return f"{cell} {self.make.choice(STOCK_WORDS)}" if cell[-1].isalpha() and len(cell) > 5 else cell

    def reorder(self, cell, _name):
        first, _, last = cell.rpartition(" ")
        return f"{last}, {first}" if first else cell

    def join(self, cell, _name):
        return cell.replace(" ", "", 1)

    def cut(self, cell, _name):
        return cell[: max(12, int(len(cell) * self.make.uniform(0.5, 0.9)))]

    def reformat(self, cell, _name):
        if _NUMBER.fullmatch(cell):
            return f"{float(cell):.2f}" if len(cell.partition(".")[2]) > 2 else cell
        return _DATE.sub(r"\3/\2/\1", cell).upper()

    def replace(self, _cell, name):
        return self.make.choice(self.cells[name])


def copy_counts(make, entities):
    """How many further rows each entity has."""
    share, shape = min(spread(make, 0.015, 2), 1), make.random()
    share = max(share, min(1.5 / entities, 0.5))
    if shape < 0.12:
        largest = entities * spread(make, 0.05, 1)
        return [int(largest / rank) + (make.random() < share) for rank in make.sample(range(1, entities + 1), entities)]
    sizes = (1,) if shape < 0.55 else (1, 1, 1, 2, 2, 3, 4) if shape < 0.9 else range(1, 12)
    return [make.maybe(share, make.choice(sizes), 0) for _ in range(entities)]


def with_duplicates(make, table, identifying=True, vary=None):
    """`table` has one row an entity. `vary` makes the changes that are particular to its kind of row."""
    faults, rows = Faults(make, table, identifying), []
    for entity, (row, copies) in enumerate(zip(table.to_dicts(), copy_counts(make, table.height), strict=True)):
        found = [row, *(faults.copy(vary(row) if vary else row) for _ in range(copies))]
        rows += [each | {"entity": str(entity)} for each in found]
        if len(rows) > 2 * table.height + 4:
            break
    return pl.DataFrame(rows, dict.fromkeys([*table.columns, "entity"], pl.String))


def with_noise(make, table):
    """Add columns that describe the row and not the entity."""
    words = make.words(300)
    noises = {
        make.choice(("created_at", "updated", "date", "paid")): make.day,
        make.choice(("amount", "balance", "score")): lambda: f"{make.uniform(5, 900):.2f}",
        make.choice(("ref", "ticket", "token", "account")): lambda: f"{make.choice('ABC')}{make.digits(7)}",
        make.choice(("note", "memo", "user_name")): make.word,
        make.choice(("comment", "remarks")): lambda: make.maybe(0.6, " ".join(words() for _ in range(5))),
        make.choice(("channel", "status", "source")): lambda: make.choice(("web", "shop", "phone")),
    }
    names = [name for name in make.sample(list(noises), make.choice((1, 1, 2, 3))) if name not in table.columns]
    return table.with_columns(
        pl.Series(name, [noises[name]() for _ in range(table.height)], pl.String) for name in names
    )
