"""How each system's loader finds libraries and symbols. It makes no findings."""
