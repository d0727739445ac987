"""A real project's files, as the user's default index lists them in JSON."""

import httpx

from monitor.config.addresses import default_index


def listed_files(project):
    page, as_json = f"{default_index(prefer_uv=False).rstrip('/')}/{project}/", "application/vnd.pypi.simple.v1+json"
    answer = httpx.get(page, headers={"Accept": as_json}, follow_redirects=True, timeout=60).raise_for_status()
    return [file | {"url": str(answer.url.join(file["url"]))} for file in answer.json()["files"]]
