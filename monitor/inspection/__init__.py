"""`inspect`: installs that are given, as files or as an environment, and not resolved from an index."""
