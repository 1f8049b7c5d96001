import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.project.pins import pins
from tests.server import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
BASE, EXTRAS = PROJECT["project"]["dependencies"], PROJECT["project"]["optional-dependencies"]
GROUPS = PROJECT["dependency-groups"]
EVERYTHING = [*BASE, *(line for extra in EXTRAS.values() for line in extra)]
WANTED = {
    "build": GROUPS["build"],
    "serve": BASE + EXTRAS["onnx"] + EXTRAS["postgres"],
    "test": EVERYTHING + GROUPS["build"] + [line for line in GROUPS["test"] if isinstance(line, str)],
    "bench": EVERYTHING + GROUPS["bench"],
}


@pytest.mark.parametrize("name", WANTED)
def test_pins_meet_the_declared_requirements_at_the_tested_versions(name):
    pinned, tested = pins(name), pins("test")
    for wanted in map(Requirement, WANTED[name]):
        assert pinned.get(canonicalize_name(wanted.name), "absent") in wanted.specifier, f"Run `make pins`: {wanted}"
    assert {package: tested.get(package, version) for package, version in pinned.items()} == pinned


def test_pins_name_no_registry():
    for path in [*ROOT.glob("requirements/*.txt"), *ROOT.glob("benchmarks/requirements*.txt")]:
        assert not re.search(r"://|^-", path.read_text(), re.MULTILINE), path


def test_every_library_that_the_source_imports_is_declared():
    imported = set()
    for path in [*ROOT.glob("algorithms/**/*.py"), *ROOT.glob("service/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    declared = {canonicalize_name(Requirement(line).name) for line in EVERYTHING}
    owners = packages_distributions()
    libraries = imported - sys.stdlib_module_names - {"algorithms", "service"}
    assert not [name for name in libraries if declared.isdisjoint(map(canonicalize_name, owners.get(name, [name])))]
