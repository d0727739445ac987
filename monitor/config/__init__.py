"""`monitor.toml` and the presets: reading, checking and defaults."""
