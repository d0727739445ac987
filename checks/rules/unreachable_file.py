"""`unreachable-file`: a chosen file, or an advertised metadata file, answers 403, 404 or 410."""

from checks.context.check import Check
from checks.model.evidence import BadFile, Defect
from checks.model.finding import Finding

CHECK = Check("unreachable-file", defect=Defect.NOT_SERVED)


@CHECK.on_bad_file
def describe(fault: BadFile) -> Finding:
    return fault.finding(CHECK.name, "Upload the file again or make it public; or take its link off the page.")
