"""What scans leave behind, in SQLite or PostgreSQL."""
