"""Simple indexes and find-links pages, resolved as pip or uv would."""
