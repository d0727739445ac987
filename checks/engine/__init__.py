"""Runs the checks on an install, a cell and a watch, and groups their findings."""
