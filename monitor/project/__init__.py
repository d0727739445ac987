"""A downstream team's own project, read from its files. Nothing of it is built or run."""

from monitor.project.reading import read_project
from monitor.project.tree import tree_of

__all__ = ["read_project", "tree_of"]
