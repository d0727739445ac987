import pytest

from tests.inspection.support import TAG, Venv, put
from tests.support.project import PipProject


@pytest.fixture
def venv(tmp_path, monkeypatch):
    venv = Venv(tmp_path.resolve() / "venv")
    monkeypatch.setenv("VIRTUAL_ENV", str(venv.root))
    put(venv.site, {"pip/__init__.py": b""})
    return venv


@pytest.fixture
def index(host, monkeypatch):
    project = PipProject(host)
    for name in ("PIP_INDEX_URL", "UV_DEFAULT_INDEX"):
        monkeypatch.setenv(name, project.index.url)
    project.dependency("pip", "1")
    return project


@pytest.fixture
def release(venv, index):
    """Publishes a package, and may install it. A string is its `__init__.py`."""

    def release(name, version, members="", requires=(), installed=False):
        members = {f"{name}/__init__.py": members.encode()} if isinstance(members, str) else members
        index.dependency(name, version, members=members, requires=requires, tag=TAG)
        if installed:
            venv.install(name, version, members, requires)

    return release
