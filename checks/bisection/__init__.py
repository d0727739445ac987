"""Finding the night, and then the package, that made a command fail. The caller installs and runs."""
