"""Loading what a fit needs ahead of the first one."""

from ..learner import StreamLearner
from ..streams import drifting_stream


def compile_blend() -> None:
    """Run every kernel of the blend once, and LightGBM, so that none is compiled or loaded at a worse moment."""
    stream, learner = drifting_stream(600, drift_every=600), StreamLearner()
    frame = stream.drop("label").with_columns(name=("n" + (stream["x0"] * 50).cast(int).cast(str)))
    learner.learn(learner.encode(frame, stream["label"])[0])
    learner.snapshot().answer(frame)
