"""A downstream team's own project, read from its files. Nothing of it is built or run."""
