"""Correct the model's odds by a steward's answers."""

import numpy as np

from ..matcher import Matcher
from ..scoring.odds import CERTAIN
from .sheet import Answers
from .ties import Scored, joined, pair_keys


def corrected(matcher: Matcher, scored: Scored, answers: Answers) -> Scored:
    """The candidate `pairs` and the answered ones, with odds that have learned from the answers."""
    scored = scored.where(~np.isin(pair_keys(scored.pairs), pair_keys(answers.pairs)))
    settled = Scored(answers.pairs, np.where(answers.same, CERTAIN, -CERTAIN).astype(np.float32))
    return joined(scored, settled)
