"""Reads facts from the bytes of one file."""
