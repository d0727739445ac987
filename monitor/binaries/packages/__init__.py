"""Wheels, conda packages, installed files and source trees, behind one protocol."""

from monitor.binaries.packages.interface import Archive, Package
from monitor.binaries.packages.opening import Packages

__all__ = ["Archive", "Package", "Packages"]
