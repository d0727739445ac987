"""Pure rules: evidence in, findings out. Nothing here does I/O or reads a clock."""
