"""Settings fail closed, and a mistyped one is named."""

import os

import pytest

from agelens.api import create_app
from agelens.api.settings import Settings
from tests.support import run, serving


@pytest.fixture
def start(monkeypatch):
    def checked(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        settings = Settings()
        settings.check_environment()
        return settings

    return checked


@pytest.mark.parametrize(
    "name",
    ["AGELENS_API_KEY", "AGELENS_APIKEYS", "AGELENS_KEYS", "AGELENS_TOKEN", "AGELEN_API_KEYS", "agelens_api_key"],
)
def test_keys_under_another_name_stop_start_up(start, name):
    with pytest.raises(ValueError, match="AGELENS_API_KEYS") as refusal:
        start(**{name: "hunter2"})
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("value", ["", " ", ",", "\n"])
def test_a_list_without_a_key_stops_start_up(start, value):
    with pytest.raises(ValueError, match=r"(?i)api_keys"):
        start(AGELENS_API_KEYS=value)


def test_an_empty_key_would_let_everyone_in_and_is_refused():
    with pytest.raises(ValueError, match="api_keys"):
        create_app(api_keys=["one", ""])


def test_what_kubernetes_and_training_set_is_passed_over(start, caplog):
    links = {"PORT": "tcp://10.0.0.7:80", "PORT_80_TCP": "tcp://10.0.0.7:80", "PORT_80_TCP_PROTO": "tcp"}
    links |= {"PORT_80_TCP_PORT": "80", "PORT_80_TCP_ADDR": "10.0.0.7"}
    links |= {"SERVICE_HOST": "10.0.0.7", "SERVICE_PORT": "80", "SERVICE_PORT_HTTP": "80"}
    variables = {f"{service}_{name}": value for service in ("AGELENS", "AGELENS_AUTH") for name, value in links.items()}
    assert start(**variables, AGELENS_CACHE="cache", OTHER_API_KEYS="x", AGENT_API_KEY="x").port == 8000
    assert not caplog.records


def test_the_command_refuses_in_one_line():
    said = run("agelens", "serve", "--port", 0, status=2, env=os.environ | {"AGELENS_API_KEY": "x"}).stderr
    assert said.startswith("Error: AGELENS_API_KEY is not a setting")


def test_a_missing_bundle_stops_several_workers_in_one_line(tmp_path):
    said = run("agelens", "serve", "--port", 0, "--workers", 2, "--model", tmp_path / "gone", status=2).stderr
    assert said.count("\n") == 1
    assert "gone" in said


def test_another_unknown_name_is_warned_of_once(tmp_path):
    with serving(tmp_path, workers=2, model="default", max_face=3) as server:
        (warning,) = (line["message"] for line in server.lines() if line["level"] == "warning")
    assert warning == "AGELENS_MAX_FACE is not a setting and is ignored. Did you mean AGELENS_MAX_FACES?"
