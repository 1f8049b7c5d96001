"""The `vermis` command. Each command's module is imported only when it runs."""

import json
import os
import sys
from argparse import Namespace
from importlib import import_module

from algorithms.numerics.errors import VermisError
from service.cli import arguments, failures


def main() -> None:
    options = arguments.parse()
    module, _, function = options.run.partition(".")
    try:
        getattr(import_module(f"service.cli.{module}"), function)(options)
        sys.stdout.flush()
    except VermisError as error:
        _fail(options, error)
    except BrokenPipeError:
        # The reader has had enough, as `head` does. Python would flush once more on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(failures.BROKEN_PIPE)
    except OSError as error:
        detail = f"{error.filename}: {error.strerror}." if error.filename else f"{error}."
        _fail(options, VermisError(detail, code="file_error"))
    except KeyboardInterrupt:
        sys.exit(failures.INTERRUPTED)


def _fail(options: Namespace, error: VermisError) -> None:
    if options.json:
        print(json.dumps({"code": error.code, "detail": error.detail, **error.extra}), file=sys.stderr)
    else:
        failures.tell(f"vermis: {error.detail}")
    sys.exit(failures.exit_code(error))
