"""Choosing a build for a machine."""
