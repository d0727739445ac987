"""The long-running service: its schedule, its heartbeat, and how it starts and ends."""
