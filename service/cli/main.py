"""The `vermis` command."""

import argparse
import sys


def main() -> None:
    parser = argparse.ArgumentParser(prog="vermis")
    serve = parser.add_subparsers(required=True).add_parser("serve", help="run the service")
    serve.add_argument("--host")
    serve.add_argument("--port")
    serve.add_argument("--data-dir")
    serve.add_argument("--store")
    serve.add_argument("--in-memory", action="store_true", default=None)
    options = {name: value for name, value in vars(parser.parse_args()).items() if value is not None}

    from algorithms.errors import VermisError
    from service import server
    from service.settings import Settings

    try:
        server.serve(Settings(**options))
    except VermisError as error:
        sys.exit(error.detail)
