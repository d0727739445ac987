"""Turns wheels, conda packages and installed environments into facts about their libraries. Nothing is executed."""

from monitor.binaries.reader import PackageFile, Reader
from monitor.binaries.store import CacheStore, FactStore

__all__ = ["CacheStore", "FactStore", "PackageFile", "Reader"]
