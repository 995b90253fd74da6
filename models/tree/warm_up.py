"""The first run on a machine compiles the kernels. Later runs load them from numba's cache."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ...core.jit.compiling import watch_compiling
from ..features.codes import codes_of
from ..features.monitor import Profile
from ..streams import drifting_stream
from .learner import Learner


def compile_all() -> None:
    """Run every kernel once, so that none is compiled at a worse moment."""
    stream, learner = drifting_stream(3000, drift_every=1500), Learner()
    rows = learner.encode(stream.drop("label"), stream["label"])[0]
    learner.predict_then_learn(rows)
    codes_of(stream["label"])
    Profile.of(learner.encoder, rows.parts[-1].values)
    Learner.restore(learner.settings, learner.parts())


@contextmanager
def compilation_notice(say: Callable[[str], object]) -> Iterator[None]:
    """Say so if the block has to compile a kernel, and then compile the others too."""
    notice = "Compiling the learner, which takes up to a minute. Later runs skip this."
    with watch_compiling(lambda: say(notice)) as watch:
        yield
    if watch.compiled:
        compile_all()
