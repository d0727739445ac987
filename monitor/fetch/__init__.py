"""The one HTTP client: retries, limits, a conditional cache and ranges."""
