"""`cuda-lag`: a newer CUDA is out than any variant is for."""

from collections.abc import Iterator

from checks.context.check import Check
from checks.context.scan import ScanContext
from checks.matrix.nights import RECENT
from checks.model.cell import dotted, parse_variant
from checks.model.finding import Finding
from checks.model.wording import listing

CHECK = Check("cuda-lag")


@CHECK.on_watch
def in_watch(scan: ScanContext) -> Iterator[Finding]:
    published, recent = scan.watch.published, scan.watch.policy.due - RECENT
    has_cuda = any(parse_variant(variant).cuda for variant in published.by_variant)
    if not has_cuda or not (releases := scan.watch.evidence.cuda_releases()):
        return
    builds = (build for builds in published.everything.values() for build in builds)
    labels = {build.variant for build in builds if build.night and build.night >= recent}
    have = max(parse_variant(variant or "").cuda for variant in (*published.by_variant, *published.unread, *labels))
    if newer := [release for release in releases if release[: len(have)] > have]:
        name, out = next(iter(published.by_variant.values())).tracked[0], dotted(newer[-1])
        summary = f"CUDA {out} is out, and the newest variant of {name} is for CUDA {dotted(have)}"
        evidence = (f"Newer CUDA releases: {listing(map(dotted, newer))}",)
        fix = f"Add a variant for CUDA {out}, or tell users which build to take with its drivers."
        yield CHECK.note(name, summary, evidence, fix)
