"""`hash-mismatch`: a file's bytes do not match the hash that its index lists."""

from checks.context.check import Check
from checks.model.evidence import Defect

_FIX = "Find out why the bytes changed. Then restore the file, or list its true hash and clear the CDN."

CHECK = Check("hash-mismatch", defect=Defect.WRONG_HASH, defect_fix=_FIX)
