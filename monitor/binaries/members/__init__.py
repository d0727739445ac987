"""Member lists of packages, and the content of their small members, without the rest of the file."""

from monitor.binaries.members.reader import MemberReader

__all__ = ["MemberReader"]
