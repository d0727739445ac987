"""Reads the members of wheels, conda packages and installed environments."""
