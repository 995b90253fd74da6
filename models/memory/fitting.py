"""A fit: score the new rows as they would have been served, bring the members up to date, and weigh them."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ...core.jit.kernels import Array
from ..features.encoder import Encoder
from ..serving.blend import BlendScorer, in_lanes
from ..serving.members import BOOSTED, TREE, Blend, Boosted, Interval
from ..tree.snapshot import build_scorer
from . import breaks, leaves, net, stale
from .assembly import positive_class
from .background import background, tolerated
from .boosting import fit_boosted
from .clocks import clocks
from .examples import Examples
from .fitted import Cut, FitRequest, Fitted, Past, Workings
from .long_window import taken
from .stale import Stale


class _Pace(NamedTuple):
    """When a member is made anew: once the new rows are so many times those that it was made on."""

    growth: float
    net: float


_FOR_CLASSES, _FOR_NUMBERS = _Pace(growth=0.3, net=0.6), _Pace(growth=0.2, net=4)
_HURRIED_GROWTH = 0.1  # While there is a column or a class that the members do not know.
_MOST_REGRET = 150  # In rows' worth of loss: by so much the model from before a break must lead, to undo the cut.
_LAST_ROWS = 2000  # A new net ends its training on so many, in order.
_FEWEST_ANSWERS = 100
_NO_WIDTH = Interval(np.zeros(1), np.zeros(1), np.zeros(1))


def fit(request: FitRequest) -> Fitted:
    """The same request always gives the same result. The request needs at least one row."""
    return _Fit(request).run()


def _scale(labels: Array) -> tuple[float, float]:
    centre, spread = float(labels.mean()), float(labels.std())
    return centre, spread if spread > 1e-12 * abs(centre) + 1e-300 else max(abs(centre), 1)


def _tamed(labels: Array) -> Array:
    """One absurd number, such as a code for "unknown", would otherwise spoil every fit while it is in the window."""
    outer = len(labels) // 500 + (len(labels) > 50)
    low, high = np.partition(labels, [outer, -1 - outer])[[outer, -1 - outer]]
    return labels.clip(low - 3 * (high - low), high + 3 * (high - low)) if high > low else labels


def _is_sorted(examples: Examples, classes: int) -> bool:
    """Whether each class came in one run, as in a table sorted by it. Then recent rows say nothing of the next."""
    labels = examples.labels
    return classes > 1 and 0 < int(np.count_nonzero(labels[1:] != labels[:-1])) < min(classes, len(labels) / 10)


class _Fit:
    def __init__(self, request: FitRequest) -> None:
        self._request, self._classes, self._previous = request, request.classes, request.previous
        self._random = np.random.default_rng([request.settings.seed, request.rows])
        self._examples, self._encoder = request.examples, Encoder.restore(request.encoder)
        if not self._classes:
            self._examples = replace(self._examples, labels=_tamed(self._examples.labels))
        # A young stream has no members as old as a long delay, or only useless ones.
        self._delay = min(request.delay, request.rows // 3)
        self._most_answers = stale.answers_to_keep(self._examples.labels, self._classes)
        self._pace = _FOR_CLASSES if self._classes else _FOR_NUMBERS

    def run(self) -> Fitted:
        request, previous, examples = self._request, self._previous, self._examples
        fresh = len(examples.since(previous.rows)) if previous else len(examples)
        if _is_sorted(examples, self._classes):
            if previous and not request.final and fresh < len(examples) * _HURRIED_GROWTH:
                return replace(previous, encoder=request.encoder)
            shuffled = replace(examples[self._random.permutation(len(examples))], numbers=examples.numbers)
            blend, workings = self._from_scratch(shuffled)
            return self._finish(blend, workings, resumable=False)
        if previous and previous.workings and 2 * fresh <= len(examples):
            return self._finish(*self._go_on(previous.blend, previous.workings, fresh))
        earlier = previous and previous.workings
        since, faith = (earlier.since, earlier.faith) if earlier else (0, stale.Faith())
        blend, workings = self._from_scratch(examples.since(since))
        if (start := breaks.find_break(self._losses(workings.stale))) and np.ptp(workings.stale.labels[start:]):
            since = int(workings.stale.numbers[start])
            blend, workings = self._from_scratch(examples.since(since))
        return self._finish(blend, replace(workings, since=since, faith=faith))

    def _from_scratch(self, examples: Examples) -> tuple[Blend, Workings]:
        """With no earlier members to score the last rows, some are fitted on the rows before those."""
        rows, answers = self._request.rows, Stale.none(self._classes)
        held = min(len(examples) // 5, self._most_answers)
        past = []
        if held >= _FEWEST_ANSWERS:
            first = int(examples.numbers[-held])
            early = examples.before(first - min(self._delay, (first - int(examples.numbers[0])) // 4))
            past = [Past(int(early.numbers[-1]) + 1, self._members(early)[0], None, np.empty(0, np.int32))]
            answers = self._answers(past[0], examples[-held:])
        blend, trainee, evidence = self._members(examples)
        return blend, Workings(
            trainee,
            evidence,
            past,
            answers,
            blend.weights,
            net_at=rows,
            net_rows=len(examples),
            boosted_at=rows,
            boosted_rows=len(examples),
        )

    def _go_on(self, blend: Blend, workings: Workings, fresh: int) -> tuple[Blend, Workings]:
        request, examples = self._request, self._examples
        if fresh:
            newest = examples[-min(fresh, self._most_answers) :]
            old_enough = sum(each.rows <= newest.numbers[0] - self._delay for each in workings.past)
            past = workings.past[max(old_enough - 1, 0) :]
            answers = self._answers(past[0], newest)
            workings = replace(workings, past=past, stale=workings.stale.joined(answers, self._most_answers))
            if self._classes and len(answers) and np.ptp(answers.labels):
                counts = answers.weights / examples.weights.mean()
                workings = replace(workings, faith=workings.faith.after(answers, counts, past[0].blend.weights))
            workings = self._meet_breaks(workings, answers)
        examples = examples.since(workings.since)
        standardised = self._standardised(examples, blend.centre, blend.spread)
        unseen = len(examples.since(workings.boosted_at))
        read = np.count_nonzero(np.union1d(blend.net.numeric, blend.net.lookup.columns) >= 0)
        widened = read < len(request.nominal) or len(blend.boosted.base) < self._classes
        growth = 0 if request.final else min(self._pace.growth, _HURRIED_GROWTH if widened else 1)
        if unseen > growth * workings.boosted_rows or not workings.net_rows:
            workings = replace(workings, boosted_at=request.rows, boosted_rows=len(examples))
            # A net that has trained for long overfits the early rows, but a new one has lost what the old one knew.
            outgrown = len(examples.since(workings.net_at)) >= min(
                self._pace.net * workings.net_rows, len(examples) + (not self._classes)
            )
            if outgrown or not workings.net_rows:
                members, trainee, evidence = self._members(examples)
                workings = replace(
                    workings, trainee=trainee, evidence=evidence, net_at=request.rows, net_rows=len(examples)
                )
                return replace(members, weights=blend.weights), workings
            boosted, evidence = self._boosted(standardised)
            workings = replace(workings, trainee=net.inheriting(self._new_net(examples), workings.trainee))
        else:
            boosted, evidence = leaves.updated(blend.boosted, workings.evidence, standardised, self._classes, fresh)
        trainee = net.train(workings.trainee, standardised, self._classes, fresh, self._random)
        blend = replace(blend, boosted=boosted, net=trainee.net, shares=self._shares(standardised))
        return blend, replace(workings, trainee=trainee, evidence=evidence)

    def _losses(self, answers: Stale) -> Array:
        """The boosted trees'."""
        votes = answers.votes[:, BOOSTED]
        if self._classes:
            losses = -votes[np.arange(len(votes)), answers.labels.astype(np.intp)]
        else:
            losses = np.abs(votes[:, 0] - answers.labels)
        return np.asarray(losses * answers.weights / self._examples.weights.mean())

    def _meet_breaks(self, workings: Workings, newest: Stale) -> Workings:
        """Leave out the rows before a break, or take them back. Either way the members are made anew."""
        if (cut := workings.cut) and len(newest):
            rows = self._examples[np.searchsorted(self._examples.numbers, newest.numbers)]
            now, before = self._losses(newest), self._losses(self._answers(cut.members, rows))
            regret = max(cut.regret + float((now - before).sum() / (now.mean() + 1e-300)), 0)
            if regret > _MOST_REGRET:
                return replace(workings, since=cut.since, cut=None, judged=self._request.rows, net_rows=0)
            in_reach = workings.since > self._examples.numbers[0]
            workings = replace(workings, cut=replace(cut, regret=regret) if in_reach else None)
        answers = workings.stale.since(workings.judged)
        start = breaks.find_break(self._losses(answers))
        if start is None or not np.ptp(answers.labels[start:]):  # One label for every row is a fault upstream.
            return workings
        cut, since = Cut(replace(workings.past[0], tree=None), workings.since), int(answers.numbers[start])
        return replace(
            workings, since=since, cut=cut, faith=stale.Faith(), judged=self._request.rows + self._delay, net_rows=0
        )

    def _boosted(self, examples: Examples) -> tuple[Boosted, Array]:
        delay = min(self._delay, int(examples.numbers[-1] - examples.numbers[0]) // 8)
        early = clocks(examples, self._encoder)[1]
        return fit_boosted(examples, self._request.nominal, self._classes, early, delay)

    def _new_net(self, examples: Examples) -> net.Trainee:
        unused = np.logical_or(*clocks(examples, self._encoder))
        return net.new_net(examples, self._request.nominal, self._classes, unused, self._random)

    def _standardised(self, examples: Examples, centre: float, spread: float) -> Examples:
        return examples if self._classes else replace(examples, labels=(examples.labels - centre) / spread)

    def _shares(self, examples: Examples) -> Array:
        """For regression, the mean of the standardised labels."""
        if not self._classes:
            return np.array([np.average(examples.labels, weights=examples.weights)])
        totals = np.bincount(examples.labels.astype(np.intp), examples.weights, self._classes)
        totals += max(0.5 * examples.weights.min(), 1e-12 * totals.sum())
        return np.asarray(totals / totals.sum())

    def _members(self, examples: Examples) -> tuple[Blend, net.Trainee, Array]:
        """All made anew, with the usual weights."""
        classes = self._classes
        centre, spread = (0.0, 1.0) if classes else _scale(examples.labels)
        examples = self._standardised(examples, centre, spread)
        trainee = net.train(self._new_net(examples), examples, classes, _LAST_ROWS, self._random)
        boosted, evidence = self._boosted(examples)
        weights, interval = (stale.prior(with_tree=0), None) if classes else (stale.NUMBER_PRIOR, _NO_WIDTH)
        return Blend(self._shares(examples), weights, boosted, trainee.net, centre, spread, interval), trainee, evidence

    def _answers(self, past: Past, examples: Examples) -> Stale:
        blend, scorer, scores = past.blend, BlendScorer(past.blend), None
        if past.tree:
            said = np.zeros((len(examples), self._classes), np.float32)
            known = len(past.tree.classes)
            said[:, :known] = build_scorer(past.tree).probabilities(taken(examples.values, past.tree_columns), known)
            scores = in_lanes(said)
        votes = scorer.votes(scorer.questions(examples.values, scores))
        if not self._classes:
            return Stale(
                votes * np.float64(blend.spread) + blend.centre, examples.labels, examples.weights, examples.numbers
            )
        if not past.tree:
            votes[:, TREE] = 0
        return Stale(votes, examples.labels, examples.weights, examples.numbers)

    def _finish(self, blend: Blend, workings: Workings, resumable: bool = True) -> Fitted:
        request, answers, previous = self._request, workings.stale, self._previous
        counts = answers.fading(self._most_answers) if len(answers) else None
        threshold = previous.threshold if previous else None
        if not self._classes:
            blend = self._with_interval(blend, answers, counts)
        elif counts is not None and np.ptp(answers.labels):  # Rows of one class would teach it to say only that.
            steps = 2 if len(workings.past) > 1 else 5
            workings = replace(workings, weights=stale.class_weights(answers, counts, workings.weights, steps))
            usual = stale.usual_weights(answers)
            blend = replace(blend, weights=usual + workings.faith.share * (workings.weights - usual))
            if any(targets := (request.settings.target_precision, request.settings.target_recall)):
                positive = positive_class(request.settings, self._encoder, blend.shares)
                threshold = stale.choose_threshold(answers, blend.weights, positive, *targets) or threshold
        if not workings.past or request.rows - workings.past[-1].rows >= self._delay / 3:
            tree = request.document if self._classes else None
            now = Past(
                request.rows,
                replace(blend, weights=workings.weights),
                tree,
                np.arange(len(request.nominal), dtype=np.int32),
            )
            workings = replace(workings, past=[*workings.past, now])
        if previous and workings.boosted_at < request.rows:
            gaps = np.count_nonzero(~np.isfinite(self._examples.since(workings.boosted_at).values), axis=0)
            typical = replace(
                previous.background, always=previous.background.always & (gaps <= tolerated(len(self._examples)))
            )
        else:
            typical = background(self._examples.since(workings.since), self._classes)
        return Fitted(request.encoder, request.rows, blend, typical, threshold, workings if resumable else None)

    def _with_interval(self, blend: Blend, answers: Stale, counts: Array | None) -> Blend:
        if counts is None or len(answers) < _FEWEST_ANSWERS // 4:  # Until then, the spread of the labels themselves.
            labels = self._examples.labels
            return replace(blend, interval=stale.interval(np.full(len(labels), labels.mean()), labels))
        weights = stale.number_weights(answers, counts)
        return replace(
            blend, weights=weights, interval=stale.interval(answers.votes[:, :, 0] @ weights, answers.labels)
        )
