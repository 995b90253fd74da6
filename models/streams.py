"""Generated streams, for the demo, tests and benchmarks."""

from datetime import UTC, datetime

import numpy as np
import polars as pl

_DECIDING = 3  # Attributes that one concept depends on.
_DAY = 86_400
_PAYMENTS_A_DAY, _CARDS, _SHOPS = 2000, 600, 200
_SKIMMED_DAYS, _STOLEN_DAYS = 10, 4
CHARGEBACK_WAIT_S = 2 * _DAY


def drifting_stream(
    rows: int, drift_every: int | None = None, seed: int = 0, attributes: int = 8, noise: float = 0.05
) -> pl.DataFrame:
    """Uniform attributes `x0`, `x1`, ... and a `label` (`yes` or `no`) whose rule changes every `drift_every` rows.

    Each rule is a small tree over three of the attributes. A share `noise` of the labels is flipped. A longer
    stream with the same seed starts with the shorter one.
    """
    values_rng, noise_rng, rule_rng = np.random.default_rng(seed).spawn(3)
    values = values_rng.random((rows, attributes)).round(4)
    positive = noise_rng.random(rows) < noise
    period = drift_every or max(rows, 1)
    for concept, start in enumerate(range(0, rows, period)):
        deciding = np.resize(rule_rng.permutation(attributes), _DECIDING)
        first, second, third = (values[start : start + period, deciding] > rule_rng.uniform(0.35, 0.65, _DECIDING)).T
        # Every other rule is negated, so that two rules in a row differ even if they draw the same attributes.
        positive[start : start + period] ^= np.where(first, second, third) ^ bool(concept % 2)
    frame = pl.from_numpy(values, schema=[f"x{column}" for column in range(attributes)], orient="row")
    return frame.with_columns(label=pl.Series(["no", "yes"]).gather(positive.astype(np.uint32)))


def payment_stream(rows: int, seed: int = 0, start: datetime = datetime(2025, 1, 1, tzinfo=UTC)) -> pl.DataFrame:
    """Raw payments, 2,000 a day: `id`, `paid_at`, `card`, `shop`, `amount`, `fraud` and `known_at`.

    A payment alone says little. Fraud comes from shops that are compromised for ten days, and from stolen cards that
    spend far more than their owners do. `known_at` is when the chargeback came, or two days on if none did. A longer
    stream with the same seed starts with the shorter one.
    """
    gaps_rng, draws_rng, sizes_rng, cards_rng, shops_rng = np.random.default_rng(seed).spawn(5)
    seconds = gaps_rng.exponential(_DAY / _PAYMENTS_A_DAY, rows).cumsum()
    for_card, for_shop, for_fraud, for_wait = draws_rng.random((rows, 4)).T
    card, shop = (for_card * _CARDS).astype(int), (for_shop * _SHOPS).astype(int)
    amount = cards_rng.lognormal(3.3, 0.9, _CARDS)[card] * sizes_rng.lognormal(0, 0.3, rows)

    def struck(rng: np.random.Generator, ids: np.ndarray, count: int, days: int, share: float) -> np.ndarray:
        """Each id has spells of its own, and is struck for a share of them."""
        spell = (seconds / _DAY / days + ids / count).astype(int)
        hit: np.ndarray = rng.random((spell.max(initial=0) + 2, count))[spell, ids] < share
        return hit

    stolen = struck(cards_rng, card, _CARDS, _STOLEN_DAYS, 0.03) & (for_fraud < 0.4)
    fraud = stolen | (struck(shops_rng, shop, _SHOPS, _SKIMMED_DAYS, 0.03) & (for_fraud < 0.95))
    wait = np.where(fraud, 0.1 + 0.4 * for_wait, 1) * CHARGEBACK_WAIT_S

    def stamps(offsets: np.ndarray) -> pl.Series:
        moments = pl.from_epoch(pl.Series((start.timestamp() + offsets).astype(np.int64)))
        return moments.dt.to_string("%Y-%m-%dT%H:%M:%SZ")

    return pl.DataFrame(
        {
            "id": np.arange(rows),
            "paid_at": stamps(seconds),
            "card": "c" + pl.Series(card).cast(pl.String),
            "shop": "s" + pl.Series(shop).cast(pl.String),
            "amount": (amount * np.where(stolen, 5, 1)).round(2),
            "fraud": fraud,
            "known_at": stamps(seconds + wait),
        }
    )
