"""Everything that touches the world: networks, disks, databases and terminals."""

__version__ = "0.3.0"
