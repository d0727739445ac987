"""Conda channels, solved with rattler."""
