"""Every `sh` block of the README and the docs runs, in order, against a real service."""

import csv
import os
import re
import subprocess
import sys

import pytest

from service.settings import Settings
from tests.server import ROOT, Server

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
RECIPES = ROOT / "docs" / "recipes.md"
PREAMBLE = f"""
set -euo pipefail
curl() {{ command curl --silent --show-error --fail-with-body --noproxy '*' "$@"; }}
vermis() {{ PYTHONPATH="{ROOT}" "{sys.executable}" -m service "$@"; }}
python() {{ "{sys.executable}" "$@"; }}
"""


def blocks(page):
    return re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def service():
    with Server("--in-memory") as server:
        yield server


def run_examples(service, page, tmp_path):
    for model in service.get("/v1/models")["models"]:
        service.client.delete(f"/v1/models/{model['id']}")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    script = PREAMBLE + "\n".join(blocks(page)).replace("localhost:8000", f"localhost:{service.port}")
    environment = os.environ | {"VERMIS_URL": service.url}
    run = subprocess.run(
        ["bash", "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120
    )
    assert run.returncode == 0, run.stdout[-1_000:] + run.stderr


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page) and page != RECIPES], ids=lambda page: page.name
)
def test_examples_run(service, page, tmp_path):
    run_examples(service, page, tmp_path)


def test_each_recipe_finds_what_its_table_holds(service, tmp_path):
    run_examples(service, RECIPES, tmp_path)
    held_out = {model["id"]: model["metrics"]["cv"] for model in service.get("/v1/models")["models"]}
    assert (held_out["loans"]["positive"], held_out["inbox"]["positive"]) == ("bad", "junk")
    assert held_out["loans"]["auc"] > 0.75
    assert held_out["inbox"]["auc"] > 0.9
    assert min(held_out[name]["r2"] for name in ("houses", "demand", "genes")) > 0.85
    with open(tmp_path / "scored.csv") as file:
        scored = list(csv.DictReader(file))
    assert [row["ref"] for row in scored] == [f"L{at:05}" for at in range(2_000)]
    assert all((row["prediction"] == "bad") == (float(row["probability_bad"]) >= 0.25) for row in scored)
    assert list(service.get("/v1/models/genes/weights", top=3)["weights"]) == ["g7", "g70", "g400"]
    words = {name.removeprefix("note:") for name in service.get("/v1/models/inbox/weights", top=5)["weights"]}
    assert words == {"prize", "winner", "urgent", "free", "claim"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_setting_is_documented():
    page = (ROOT / "docs" / "operations.md").read_text()
    assert [name for name in Settings.model_fields if f"VERMIS_{name.upper()}`" not in page] == []
