"""The Dockerfile's steps, run in a folder with no container engine.

The base image's Python is this one. Nothing is downloaded: pip finds the pinned libraries installed, and the
install sees those of requirements/serve.txt and no others.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

from algorithms.numerics.code_cache import cache_root
from tests.project.pins import pins
from tests.server import ROOT

_FOLDERS = r"(?<![\w/])(/build|/opt/vermis|/data|/var/cache/vermis)\b"
_USER = "10001"
_IS_ROOT = os.geteuid() == 0


class Image:
    def __init__(self, folder):
        self.folder = folder
        self.context = _context(folder / "context")
        self.prefix = folder / "opt/vermis"
        self.libraries = _libraries(folder / "libraries", pins("serve"))
        self.tools = _libraries(folder / "tools", pins("serve") | pins("build"))
        self.base = folder / "bin"
        self.base.mkdir()
        (self.base / "python").symlink_to(Path(sys.executable).resolve())
        self.declared = {}
        text = re.sub(r"(?m)^#.*\n|\\\n", "", (ROOT / "Dockerfile").read_text())
        text = re.sub(_FOLDERS, lambda found: f"{folder}{found[0]}", text)
        if not _IS_ROOT:
            text = text.replace(f"-o {_USER} -g {_USER}", "")
        for line in filter(None, text.splitlines()):
            self._step(*line.split(" ", 1))

    def command(self, *words, **variables):
        """The command line that runs these words as the image would: its user, folder and variables alone."""
        assignments = [f"{name}={value}" for name, value in (self.environment | variables).items()]
        return [*self._become, "env", "-i", *assignments, "sh", "-c", 'cd "$0" && exec "$@"', self.workdir, *words]

    def run(self, *words, **variables):
        done = subprocess.run(self.command(*words, **variables), capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def start_command(self):
        return json.loads(self.declared["ENTRYPOINT"]) + json.loads(self.declared["CMD"])

    def pip(self, *words):
        """Run pip on the install, as its owner."""
        self.allow_writing(True)
        command = [self.folder / "build/tools/bin/pip", "--python", self.prefix / "bin/python", *words]
        subprocess.run(command, check=True, cwd=self.folder, env=self._building() | {"PATH": os.environ["PATH"]})
        self.allow_writing(False)

    def allow_writing(self, allowed):
        subprocess.run(["chmod", "-R", "u+w" if allowed else "a-w", self.prefix], check=True)

    def _lend_compiled_code(self):
        """Spare the build a minute, but leave it one module to compile, which every fit needs."""
        cache = self.environment["VERMIS_CACHE_DIR"]
        shutil.copytree(cache_root(), cache, ignore=shutil.ignore_patterns("moments.*", "*tmp*"), dirs_exist_ok=True)
        if _IS_ROOT:
            subprocess.run(["chown", "-R", _USER, cache], check=True)

    def _building(self):
        return {"PATH": f"{self.base}:{os.defpath}", "HOME": "/", "PYTHONPATH": str(self.tools)} | {
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_NO_INDEX": "1",
            "PIP_NO_CACHE_DIR": "1",
        }

    def _step(self, instruction, argument):
        if instruction == "FROM":
            self.environment, self.workdir, self._become = self._building(), "/", []
        elif instruction == "WORKDIR":
            self.workdir = argument
            Path(argument).mkdir(exist_ok=True)
        elif instruction == "COPY" and argument.startswith("--from"):
            # The second stage has nothing else of the first.
            assert argument.split()[1:] == [str(self.prefix)] * 2
            for source in ("algorithms", "service"):
                shutil.rmtree(self.folder / "build" / source)
            self.environment["PYTHONPATH"] = str(self.libraries)
            self.allow_writing(False)
        elif instruction == "COPY":
            *sources, target = argument.split()
            subprocess.run(["cp", "-R", *sources, Path(self.workdir, target)], cwd=self.context, check=True)
        elif instruction == "RUN":
            if "compile_all" in argument:
                self._lend_compiled_code()
            self.run("sh", "-c", argument)
        elif instruction == "ENV":
            expanded = argument.replace("$PATH", self.environment["PATH"])
            self.environment |= dict(word.split("=", 1) for word in shlex.split(expanded))
        elif instruction == "USER" and _IS_ROOT:
            # This Python and the test's folder may be in root's home, so the user may read anywhere. It may not write.
            user, group = argument.split(":")
            reading = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
            self._become = ["setpriv", "--reuid", user, "--regid", group, "--clear-groups", *reading]
        else:
            self.declared[instruction] = argument


def _context(folder):
    """What .dockerignore lets through."""
    folder.mkdir()
    for name in re.findall(r"(?m)^!(.+)", (ROOT / ".dockerignore").read_text()):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, folder)
    return folder


def _libraries(folder, names):
    """A folder of links to these installed distributions."""
    folder.mkdir()
    for installed in map(distribution, names):
        for top in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            if not (folder / top).exists():
                (folder / top).symlink_to(installed.locate_file(top))
    return folder
