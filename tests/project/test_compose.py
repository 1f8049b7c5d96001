import os
import shutil
import subprocess

import pytest
import yaml

from tests.server import ROOT

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def resolved(*options, **variables):
    """The services as the real Compose reads them, which needs no engine."""
    binary = shutil.which("docker-compose")
    if binary is None:
        pytest.skip("docker-compose is not installed")
    command = [binary, "--env-file", os.devnull, *options, "config"]
    done = subprocess.run(command, cwd=ROOT, env={"PATH": os.defpath, **variables}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return yaml.safe_load(done.stdout)["services"]


def test_the_default_service_needs_no_variables():
    assert resolved()["vermis"]["environment"] == {"VERMIS_TOKEN": ""}
    assert [name for name, service in SERVICES.items() if "profiles" not in service] == ["vermis"]


def test_replicas_share_the_token_and_the_database():
    services = resolved("--profile", "replicas", VERMIS_TOKEN="shared", POSTGRES_PASSWORD="p@ss/word")
    replica, postgres = services["replica"], services["postgres"]
    assert (replica["deploy"]["replicas"], replica["environment"]["VERMIS_TOKEN"]) == (3, "shared")
    assert replica["environment"]["PGPASSWORD"] == postgres["environment"]["POSTGRES_PASSWORD"] == "p@ss/word"


def test_secrets_have_no_defaults():
    services = resolved("--profile", "replicas")
    assert not services["postgres"]["environment"]["POSTGRES_PASSWORD"]
    assert not services["replica"]["environment"]["VERMIS_TOKEN"]


def test_ports_are_published_on_loopback_only():
    ports = [port for service in SERVICES.values() for port in service.get("ports", ())]
    assert ports == ["127.0.0.1:8000:8000", "127.0.0.1:8080:8000"]


def test_the_proxy_mounts_a_whole_configuration_that_names_the_replicas():
    source, target, _ = SERVICES["proxy"]["volumes"][0].split(":")
    text = (ROOT / source).read_text()
    assert "replica:8000" in text
    assert ("http {" in text) == (target == "/etc/nginx/nginx.conf")
