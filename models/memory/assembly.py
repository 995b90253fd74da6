"""Putting a model document together from the tree's and a fit."""

from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from ...core.jit.kernels import Array
from ...formats.values.cells import text_of
from ..features.encoder import Encoder
from ..serving import format
from ..serving.format import Document, ScaledColumn
from ..serving.members import Background, Decision
from ..settings import LearnerSettings

if TYPE_CHECKING:
    from .fitted import Fitted


def without_tree(encoder: Encoder, rows: int) -> Document:
    """For regression, in which the tree only watches for drift."""
    columns = [ScaledColumn(*each, 0.0, 0.0) for each in zip(encoder.names, encoder.nominal.tolist(), strict=True)]
    return Document(
        format.FORMAT, format.VERSION, rows, [], 0, columns, sources=list(encoder.columns), task=encoder.task
    )


def positive_class(settings: LearnerSettings, encoder: Encoder, shares: Array) -> int:
    """The class that a threshold is for, or -1 while there is none."""
    if settings.positive is not None:
        return encoder.class_index(text_of(settings.positive))
    named = max(encoder.class_index("true"), encoder.class_index("1"))
    return -1 if len(encoder.classes) < 2 else named if named >= 0 and len(shares) == 2 else int(np.argmin(shares))


def decision(
    settings: LearnerSettings, encoder: Encoder, background: Background | None, fitted: "Fitted | None"
) -> Decision | None:
    chosen = fitted.threshold if fitted and (settings.target_precision or settings.target_recall) else None
    if not (threshold := settings.threshold or chosen) or not background or encoder.task == "regression":
        return None
    positive = positive_class(settings, encoder, fitted.blend.shares if fitted else background.blank)
    return Decision(positive, threshold) if positive >= 0 and len(encoder.classes) > 1 else None


def assembled(
    document: Document, settings: LearnerSettings, fitted: "Fitted | None", background: Background | None = None
) -> Document:
    background = fitted.background if fitted else background
    chosen = decision(settings, format.encoder_of(document), background, fitted)
    return replace(document, blend=fitted.blend if fitted else None, background=background, decision=chosen)
