"""`monitor.toml` as people save and type it."""

from datetime import date, time, timedelta

import pytest
from pip._internal.models.index import PyPI

from monitor.config.addresses import default_index, public_index
from monitor.config.load import config_or_defaults, load_config
from monitor.config.watch import fill
from monitor.errors import UsageError

CLEAN = """\
[[watch]]
name = "nightly"
kind = "pip"
index = "http://index.invalid/{variant}"
install = ["engine"]
"""


@pytest.fixture
def load(tmp_path):
    def load(text, **options):
        (tmp_path / "monitor.toml").write_text(text, **options)
        return load_config(tmp_path / "monitor.toml")

    return load


@pytest.mark.parametrize("name", ["n" * 65, "-nightly", "a/b"])
def test_a_name_is_short_and_plain(load, name):
    with pytest.raises(UsageError, match="name: must be at most 64 letters"):
        load(CLEAN.replace('"nightly"', f'"{name}"'))


@pytest.mark.parametrize("saved", [{"newline": "\r\n"}, {"newline": "\r"}, {"encoding": "utf-8-sig"}])
def test_how_the_file_was_saved_makes_no_difference(load, saved):
    assert load(CLEAN, **saved) == load(CLEAN)


def test_another_encoding_is_named(load):
    with pytest.raises(UsageError, match="save it as UTF-8"):
        load(CLEAN, encoding="utf-16")


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ('variants = [" CU126 ", "cu126"]', ("cu126",)),
        ('variants = "cpu"', ("cpu",)),
        ('platforms = ["Linux_x86_64", "macOS-arm64"]', ("linux-x86_64", "macos-arm64")),
        ('pythons = ["3.10", "cp313T", "Python 3.12.1"]', ("3.10", "3.13t", "3.12")),
        ('retired = ["CU124 / * / *"]', ("cu124/*/*",)),
        ('installer = " UV"', "uv"),
        ("ready_by = 15:30:00", time(15, 30)),
        ('ready_by = "3:30 PM"', time(15, 30)),
        ('ready_by = " 15:30 UTC"', time(15, 30)),
        ('ready_by = "7:05Z"', time(7, 5)),
        ('ready_by = "24:00"', None),
        ('every = "1H 30min"', timedelta(minutes=90)),
        ('every = "0  */2 * * mon"', "0 */2 * * mon"),
        ('inspect = "Sample"', "sample"),
        ("inspect = true", ("*",)),
        ('gpus = ["A100"]', {"*": ("A100",)}),
    ],
)
def test_spellings(load, line, value):
    assert getattr(load(CLEAN + line).watch[0], line.partition(" ")[0]) == value


@pytest.mark.parametrize(
    "until", ["2026-06-30", '"2026/6/30"', '"30 June 2026"', '"Jun 30, 2026"', "2026-06-30T12:00:00Z"]
)
def test_spellings_of_a_date(load, until):
    assert load(f'{CLEAN}[[mute]]\ncheck = "Size_Jump"\nuntil = {until}').mutes[0].until == date(2026, 6, 30)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ('varaints = ["cpu"]', "watch 'nightly': varaints: unknown key; did you mean variants?"),
        ('Variants = ["cpu"]', "did you mean variants?"),
        ('database = "sqlite:///x.db"', "database: belongs at the top of the file"),
        ("pythons = [3.10]", "pythons: 3.1 must be in quotes"),
        ('pythons = ["any"]', "is for conda watches"),
        ("glibc = 2.30", "glibc: 2.3 must be text in quotes"),
        ('platforms = ["linux"]', "platforms: 'linux' is not one of linux-x86_64"),
        ('variants = ["cpu, cu126"]', "is not one variant"),
        ('installer = "poetry"', "installer: must be 'pip' or 'uv'"),
        ('ready_by = "15:30 PST"', "ready_by: '15:30 PST' is not a time of day in UTC"),
        ("every = 15", "every: 15 is not a length of time"),
        ('every = "61 * * * *"', "is not a cron line"),
        ("lag_days = -1", "lag_days: must be greater than or equal to 0"),
        ('track = ["engine vision"]', "is not one requirement"),
        ('find_links = ["ftp://index.invalid"]', "is not an http(s) URL"),
        ('extra_indexes = ["http://index.invalid/{varient}"]', "{varient} is not one of"),
        ('channels = ["nightly"]', "channels is for conda watches"),
        ('gpus = ["Voodoo"]', "gpus:"),
        ('preset = "pytorh"', "no preset is named 'pytorh'"),
        ('gpus = {"cu*": ["A100"]}', "is not valid TOML"),
        ('index_strategy = "unsafe-best-match"', "is an option of uv"),
        ('sources = { a.b = "http://other.invalid" }', "goes in quotes"),
        ('sources = ["http://other.invalid"]', "sources: must be a table"),
        ("test = 'pytest -k \"a'", "test: has a quote that is not closed"),
        ('imports = ["engine/*"]', "is not a module or a glob"),
        ('[[mute]]\ncheck = "size-jump"\nuntil = "01/02/2026"', "with the year first"),
        ('[[mute]]\ncheck = "size-jmp"', "mute 1: check: 'size-jmp' is not one of"),
        ('[[mute]]\nreason = "noise"', "would mute everything"),
        ('[mute]\ncheck = "size-jump"', "with double brackets"),
        ('[gihtub]\nrepo = "a/b"', "did you mean github?"),
        ("variants = [\u201ccpu\u201d]", "straight quotes"),
        ("lag_days =\u00a01", "replace the no-break space there"),
        ("\u200blag_days = 1", "replace the zero width space there"),
        (CLEAN, "two watches are named"),
    ],
)
def test_a_fault_names_the_file_the_key_and_what_is_allowed(load, more, message):
    with pytest.raises(UsageError) as raised:
        load(CLEAN + more)
    assert message in str(raised.value)
    assert "monitor.toml: " in str(raised.value)


def test_a_password_is_not_repeated_in_an_error(load, monkeypatch):
    monkeypatch.setenv("PASSWORD", "open/sesame")
    with pytest.raises(UsageError, match="%2F") as raised:
        load(CLEAN.replace("//", "//me:${PASSWORD}@"))
    assert "sesame" not in str(raised.value)


def test_a_bad_heartbeat_address_is_not_repeated_in_an_error(load):
    with pytest.raises(UsageError, match="heartbeat_url: is not an http") as raised:
        load(CLEAN + '[service]\nheartbeat_url = "ping.example/sesame"')
    assert "sesame" not in str(raised.value)


def test_storage_is_relative_to_the_file(load, tmp_path):
    config = load(f'database = "sqlite:///data/history.db"\ncache = "cache"\n{CLEAN}')
    assert (config.database.get_secret_value(), config.cache) == (
        f"sqlite:///{tmp_path}/data/history.db",
        tmp_path / "cache",
    )


def test_a_watch_holds_over_the_file_and_the_file_over_a_preset(load):
    text = '[[watch]]\npreset = "pytorch"\nready_by = "17:00"\n'
    text += '[watch.github]\nrepo = "acme/torch"\n[github]\nrepo = "acme/all"\n'
    [watch] = load(text).watch
    assert (watch.ready_by, watch.github.repo) == (time(17), "acme/torch")
    assert (watch.alerts.open_after, watch.github.after) == (timedelta(minutes=90), timedelta(hours=24))
    assert load(text + "[alerts]\nopen_after = 1").watch[0].alerts.open_after == 1


@pytest.mark.parametrize(
    ("variant", "filled"), [("cu126", ["a/cu126", "b=12.6", "c-cu12"]), ("cpu", ["a/cpu"]), ("default", ["a"])]
)
def test_placeholders(variant, filled):
    assert fill(["a/{variant}", "b={cuda}", "c-cu{cuda_major}"], variant) == filled


def test_the_default_index_is_the_one_in_the_installers_settings(tmp_path, monkeypatch):
    for name in ("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL"):
        monkeypatch.delenv(name, raising=False)
    for variable, text in [
        ("PIP_CONFIG_FILE", "[global]\nindex-url = http://pip.invalid"),
        ("UV_CONFIG_FILE", '[[index]]\nurl = "http://uv.invalid"\ndefault = true'),
    ]:
        (tmp_path / variable).write_text(text)
        monkeypatch.setenv(variable, str(tmp_path / variable))
    assert (default_index(prefer_uv=False), default_index(prefer_uv=True)) == (
        "http://pip.invalid",
        "http://uv.invalid",
    )


def test_the_public_index_is_pips_default_whatever_uv_is_set_to(monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", "http://uv.invalid")
    assert public_index.__wrapped__() == PyPI.simple_url


def test_the_keys_of_a_project(load, tmp_path):
    keys = 'project = " repo [Test, dev_tools]"\ntest = ["pytest", "-k", "a b"]\nimports = "engine.*"\n'
    [watch] = load(CLEAN.replace('install = ["engine"]', keys + 'sources = { "Py_Arrow*" = "PyPI" }')).watch
    assert watch.project == (tmp_path / "repo", ("test", "dev-tools"))
    assert (watch.test, watch.imports, watch.sources) == ("pytest -k 'a b'", ("engine.*",), {"py-arrow*": "pypi"})


@pytest.mark.parametrize(
    ("before", "after", "use"),
    [
        ('database = "${UNSET}"', "", lambda config: config.database),
        ("", 'extra_indexes = ["pypi", "http://${UNSET}@other.invalid"]', lambda config: config.watch[0].urls),
        ("", 'track = ["${UNSET}"]', lambda config: config.watch[0].track),
        ("", 'sources = { engine = "${UNSET}" }', lambda config: config.watch[0].sources),
        ("", '[github]\nrepo = "${UNSET}"', lambda config: config.watch[0].github.repo),
        ("", '[slack]\nwebhook_url = "${UNSET}"', lambda config: config.watch[0].slack.secret),
        ("", '[[receiver]]\ntype = "webhook"\nurl = "${UNSET}"', lambda config: config.receiver[0].url),
        ("", '[service]\ntoken = "${UNSET}"', lambda config: config.service.token),
    ],
)
def test_a_variable_need_be_set_only_for_what_reads_its_value(load, before, after, use):
    config = load(f"{before}\n{CLEAN}{after}")
    assert (config.watch[0].install, config.service.public_url) == (("engine",), None)
    for action in (use, type(config).require_variables):
        with pytest.raises(UsageError, match=r"monitor.toml: \w+: the environment variable UNSET is not set"):
            action(config)


def test_the_defaults_that_skip_validation_are_those_of_an_empty_file(tmp_path):
    (tmp_path / "empty.toml").touch()
    assert dict(config_or_defaults(None)) == dict(config_or_defaults(tmp_path / "empty.toml"))


@pytest.mark.parametrize("spelled", ["90 ms", "1 month", "2 dayss", "1hx"])
def test_a_unit_of_time_is_a_whole_word(load, spelled):
    with pytest.raises(UsageError, match="is not a length of time"):
        load(f'{CLEAN}every = "{spelled}"')
