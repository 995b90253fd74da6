"""What a fit is asked and what it gives. Both are frozen and packable, so that a fit may run anywhere."""

from typing import Any, Self

import msgspec
import numpy as np
from msgspec.structs import replace

from ...core.jit.kernels import Array
from ...core.packing import pack, unpack
from ..serving.format import Document
from ..serving.members import Background, Blend
from ..serving.model import Model
from ..settings import LearnerSettings
from .assembly import assembled
from .examples import Examples
from .following import background_following, blend_following, moved, net_following
from .long_window import only_grown
from .net import Trainee
from .stale import Faith, Stale

_NEVER_SEEN = -7.0  # The vote, in earlier answers, on a class that came later.


class _Packable(msgspec.Struct, frozen=True):
    def to_bytes(self) -> bytes:
        return pack(self)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return msgspec.convert(unpack(data, "a fit"), cls, dec_hook=lambda _, array: array)


class Past(msgspec.Struct, frozen=True):
    """The members as they stood after so many rows."""

    rows: int
    blend: Blend
    tree: Document | None
    tree_columns: Array
    """The present index of each of the tree's columns, or -1."""

    def following(self, columns: Array, classes: Array) -> "Past":
        blend = blend_following(self.blend, columns, classes)
        return Past(self.rows, blend, self.tree, moved(self.tree_columns, columns))


class Cut(msgspec.Struct, frozen=True):
    """What it takes to undo leaving out the rows before a break."""

    members: Past
    since: int
    regret: float = 0.0


class Workings(msgspec.Struct, frozen=True):
    """What the next fit goes on from. Rows are counted along the stream."""

    trainee: Trainee
    evidence: Array
    """For each leaf of the boosted trees."""
    past: list[Past]
    stale: Stale
    weights: Array
    """As fitted on the stale answers. Each of `past` has those of its time."""
    faith: Faith = Faith()
    since: int = 0
    """Rows before this one are from before a break, and are not fitted on."""
    cut: Cut | None = None
    judged: int = 0
    """No break is looked for before this row."""
    net_at: int = 0
    net_rows: int = 0
    boosted_at: int = 0
    boosted_rows: int = 0


class Fitted(_Packable, frozen=True):
    encoder: Any
    """The saved form of the encoder whose columns and classes it refers to."""
    rows: int
    blend: Blend
    background: Background
    threshold: float | None = None
    """The one that meets a target precision or recall."""
    workings: Workings | None = None

    def following(self, encoder: Any, columns: Array, classes: Array) -> "Fitted":
        """For other columns and classes, given the present index of each or -1."""
        workings, known = self.workings, len(self.blend.shares)
        if workings and (self.blend.interval or only_grown(classes, known)):
            trainee, stale = replace(workings.trainee, net=net_following(workings.trainee.net, columns)), workings.stale
            past = [each.following(columns, classes) for each in workings.past]
            cut = workings.cut and replace(workings.cut, members=workings.cut.members.following(columns, classes))
            more = 0 if self.blend.interval else len(classes) - known
            stale = replace(stale, votes=np.pad(stale.votes, [(0, 0), (0, 0), (0, more)], constant_values=_NEVER_SEEN))
            workings = replace(workings, trainee=trainee, past=past, stale=stale, cut=cut)
        else:
            workings = None
        background = background_following(self.background, columns, None if self.blend.interval else classes)
        return Fitted(
            encoder, self.rows, blend_following(self.blend, columns, classes), background, self.threshold, workings
        )


class FitRequest(_Packable, frozen=True):
    encoder: Any
    rows: int
    examples: Examples
    nominal: Array
    classes: int
    """0 for regression."""
    document: Document
    """The model without its blend."""
    settings: LearnerSettings
    delay: int
    previous: Fitted | None
    final: bool = False
    """No more rows will come, so every member is brought up to date."""

    def model(self, fitted: Fitted) -> Model:
        """The model as of the request's row."""
        return Model(assembled(self.document, self.settings, fitted)).profiled(self.examples.values)
