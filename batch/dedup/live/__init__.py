"""Resolving records as they arrive."""

from .index import LiveIndex

__all__ = ["LiveIndex"]
