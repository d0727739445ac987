"""`hash-mismatch`: a file's bytes do not match the hash that its index lists."""

from checks.context.check import Check, Trait
from checks.model.evidence import BadFile, Defect
from checks.model.finding import Finding

CHECK = Check("hash-mismatch", traits=(Trait.VERIFIES,), defect=Defect.WRONG_HASH)


@CHECK.on_bad_file
def describe(fault: BadFile) -> Finding:
    fix = "Find out why the bytes changed. Then restore the file, or list its true hash and clear the CDN."
    return fault.finding(CHECK.name, fix)
