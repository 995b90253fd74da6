"""Loading what a fit needs ahead of the first one."""

from ..learner import StreamLearner
from ..streams import drifting_stream
from .fitting import fit


def compile_blend() -> None:
    """Run every kernel of the blend once, and LightGBM, so that none is compiled or loaded at a worse moment."""
    stream, learner = drifting_stream(1100, drift_every=1100), StreamLearner()
    frame = stream.drop("label").with_columns(name=("n" + (stream["x0"] * 50).cast(int).cast(str)))
    learner.learn(learner.encode(frame, stream["label"])[0])
    fit(learner.fit_request())  # One that goes on from another.
    learner.snapshot().answer(frame)
