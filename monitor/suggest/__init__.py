"""A first guess at a watch for a project, index or channel that has no preset."""
