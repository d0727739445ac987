"""Installing a resolution into a fresh environment, and importing it in a sandbox."""
