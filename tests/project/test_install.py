"""Vermis installed outside the checkout. The image installs the wheel, and compiles once for all these tests."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.project.image import Image
from tests.server import ROOT, Server


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    pytest.importorskip("hatchling", reason="the build tools of requirements/build.txt are not installed")
    built = Image(tmp_path_factory.mktemp("image").resolve())
    yield built
    built.allow_writing(True)


def started(image):
    """The image's own command, on loopback. There it takes a read-only token to make the service generate its own."""
    *program, verb = image.start_command()
    assert verb == "serve"
    variables = {"VERMIS_HOST": "127.0.0.1", "VERMIS_READ_TOKEN": "reader", "NUMBA_DEBUG_CACHE": 1}
    server = Server(command=image.command(*program, **variables))
    server.token = re.search(r"Token: (\S+)", server.log)[1]
    server.client.headers["authorization"] = f"Bearer {server.token}"
    return server


def check_it_works(image, server, name):
    def vermis(*words):
        return image.run("vermis", *words, VERMIS_URL=server.url, VERMIS_TOKEN=server.token)

    rows = image.folder / "line.csv"
    rows.write_text("x,y\n0,1\n1,3\n2,5\n")
    server.client.put(f"/v1/models/{name}", json={"algorithm": "linear_regression"}).raise_for_status()
    vermis("fit", name, rows, "--target", "y")
    assert server.post(f"/v1/models/{name}/predict", {"x": {"x": 10}})["predictions"] == pytest.approx([21])
    assert len(vermis("predict", name, rows).splitlines()) == 4

    assets = re.findall(r'(?:src|href)="([^"]+)"', server.client.get("/docs").text)
    assert len(assets) >= 2
    static = image.context / "service/dashboard/static"
    assets += [f"/static/{path.relative_to(static)}" for path in static.rglob("*.*")]
    for path in ["/", "/openapi.json", "/static/plotly.min.js", *assets]:
        assert "//" not in path.removeprefix(server.url)
        assert server.client.get(path).status_code == 200, path


def test_the_image_runs_as_a_user_who_cannot_change_the_install(image):
    script = "import os, service; print(os.getuid(), service.__path__[0], os.access(service.__path__[0], os.W_OK))"
    user, location, writable = image.run("python", "-c", script).split()
    assert (user != "0", Path(location).is_relative_to(image.prefix), writable) == (True, True, "False")
    assert all(path.stat().st_mode & 0o004 for path in image.prefix.rglob("*"))
    assert image.declared["VOLUME"] == image.environment["VERMIS_DATA_DIR"]
    image.run("python", "-c", "import onnx, psycopg")


def test_the_wheel_works_keeps_its_data_and_compiles_nothing_at_start(image):
    health = image.declared["HEALTHCHECK"].partition(" CMD ")[2]
    with started(image) as first:
        check_it_works(image, first, "wheel")
        image.run("sh", "-c", health, VERMIS_PORT=first.port)
        log = first.compiled().stop()
    assert subprocess.run(image.command("sh", "-c", health, VERMIS_PORT=first.port), capture_output=True).returncode
    with started(image) as second:
        assert second.token == first.token
        assert second.get("/v1/models/wheel")["n_samples"] == 3
        log += second.stop()
    assert "[cache] data loaded" in log
    assert "[cache] data saved" not in log


def test_an_install_from_git_works(image):
    shutil.copy(ROOT / ".gitignore", image.context)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"]):
        subprocess.run([*git, *words], cwd=image.context, check=True)
    image.pip("uninstall", "--quiet", "--yes", "vermis")
    image.pip("install", "--quiet", "--no-build-isolation", f"git+{image.context.as_uri()}")
    [origin] = image.prefix.rglob("direct_url.json")
    assert json.loads(origin.read_text())["vcs_info"]["vcs"] == "git"
    with started(image) as server:
        check_it_works(image, server, "git")
