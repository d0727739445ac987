"""`unreachable-file`: a chosen file, or an advertised metadata file, answers 403, 404 or 410."""

from checks.context.check import Check
from checks.model.evidence import Defect

_FIX = "Upload the file again or make it public; or take its link off the page."

CHECK = Check("unreachable-file", defect=Defect.NOT_SERVED, defect_fix=_FIX)
