"""The `[jobs.NAME]` table of a learn job."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec.structs import asdict, replace

from ....models.settings import LearnerSettings, Task
from ...runtime.job import JobSettings, ShardCount, TopicName

#: Settings of the model that its learner can take up as it is.
_NOT_LEARNED = ("threads", "history_mb", "positive", "threshold", "target_precision", "target_recall")
_SHORTHANDS = ("time", "keys", "task")


class LateLabelSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    topic: TopicName
    id: str = "id"
    record: str | None = None
    predictions_topic: TopicName | None = None
    wait_s: Annotated[float, msgspec.Meta(gt=0, le=1e9)] = 3600
    default: bool | int | float | str | None = None
    max_waiting: Annotated[int, msgspec.Meta(ge=1)] = 1_000_000
    memory_mb: Annotated[int, msgspec.Meta(ge=1)] = 1024

    @property
    def wait_ms(self) -> int:
        return int(self.wait_s * 1000)


class LearnSettings(JobSettings, frozen=True, kw_only=True):
    label: str
    time: str | None = None
    keys: tuple[str, ...] = ()
    task: Task | None = None
    test_topic: TopicName | None = None
    min_accuracy: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0
    trial_rows: Annotated[int, msgspec.Meta(ge=100, le=100_000)] = 500
    shards: ShardCount = 0
    model: LearnerSettings = LearnerSettings()
    labels: LateLabelSettings | None = None

    @property
    def learner(self) -> LearnerSettings:
        """`model`, with those of its settings that may also stand in the job's own table."""
        return replace(self.model, **{name: getattr(self, name) for name in _SHORTHANDS if getattr(self, name)})

    @staticmethod
    def earlier(saved_settings: Mapping[str, Any]) -> LearnerSettings:
        """`learner`, as it was when the job was last saved."""
        model = {key.removeprefix("model."): value for key, value in saved_settings.items() if key.startswith("model.")}
        model |= {name: saved_settings[name] for name in _SHORTHANDS if saved_settings.get(name)}
        return msgspec.convert(model, LearnerSettings)

    def relearned(self, saved_settings: Mapping[str, Any]) -> list[str]:
        """The settings that have changed in such a way that what was learned no longer holds."""
        now = asdict(self.learner)
        before = asdict(self.earlier(saved_settings)) if saved_settings else now
        return [name for name in now if now[name] != before[name] and name not in _NOT_LEARNED]
