"""The GPUs that each variant supports, and the form that chooses a build for a machine."""

from collections.abc import Mapping

from pydantic import ValidationError

from checks.advice.stored import StoredAdvisor
from checks.cuda.gpus import GPUS
from monitor.web.advice import Question, answer, incidents_behind
from monitor.web.gpu_support import support_tables
from monitor.web.links import watch_route
from monitor.web.matrix import Axes, typical_cell
from monitor.web.render import Page
from monitor.web.site import Site
from monitor.web.status import WatchStatus
from monitor.web.wording import bad_parameters


def gpus_page(site: Site, status: WatchStatus, query: Mapping[str, str]) -> Page:
    """Answer the form's fields in `query`, if any. One that is left out has the value that the form shows."""
    typical = typical_cell(status.cells)
    given = {name: query[name] for name in Question.model_fields if name in query}
    asked = (typical._asdict() if typical else {}) | {"variant": "", "gpu": "", "driver": ""} | given
    found, faults = None, {}
    if given and status.report:
        try:
            question = Question.model_validate(asked)
        except ValidationError as error:
            faults = bad_parameters(error.errors())
        else:
            asked, found = question.model_dump(), answer(StoredAdvisor(status.report), question)
    context = {
        "status": status,
        "tables": support_tables(status),
        "axes": Axes.of([cell.cell for cell in status.cells]),
        "known_gpus": GPUS,
        "asked": asked,
        "found": found,
        "incidents": incidents_behind(found, site.incidents(status.name, open_only=True)) if found else [],
        "faults": faults,
    }
    return Page(watch_route(status.name, "gpus"), "gpus.html", context, 400 if faults else 200)
