"""What a check is given: an install, the diagnosis of a cell that misses its target, or a whole scan."""
