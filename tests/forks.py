"""The `vermis` command as a fork of a process that has imported the service, which takes most of a start's time.

All forks have one seed for the hashes of strings. A test of what must not depend on that runs `server.SERVICE`.
"""

import multiprocessing
import os
import sys

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["service.server"])


class Fork:
    """As much of `subprocess.Popen` as a `Server` needs."""

    def __init__(self, words, stdout, env, cwd):
        self._process = _FORKS.Process(target=_run, args=(words, stdout.name, env, cwd), daemon=True)
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def wait(self, timeout):
        self._process.join(timeout)
        assert self.poll() is not None, "The service did not end."


def _run(words, output, environment, folder):
    from service.cli.main import main

    with open(output, "ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    sys.argv = ["vermis", *words]
    main()
