"""One file a check, named after it. Each declares a `CHECK`, which `checks.engine.registry` finds."""
