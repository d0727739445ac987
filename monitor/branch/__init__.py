"""Running with no server: the history in a git branch, and what a GitHub workflow needs."""
