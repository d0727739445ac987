"""Moved."""

from monitor.fetch.client import Response

__all__ = ["Response"]
