"""What each key, such as a card or a shop, did before an event."""

from .history import History
from .labels import LateLabelRows
from .published import HISTORY, RedisHistory

__all__ = ["HISTORY", "History", "LateLabelRows", "RedisHistory"]
