from tests.alerts.conftest import github, mail, quick_story, slack, story, webhook  # noqa: F401
