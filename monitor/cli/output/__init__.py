"""Reports as text for a terminal, or as Markdown."""
