"""The commands that open the store themselves, and call no service."""

import json
from argparse import Namespace

from pydantic import ValidationError

from service.cli.failures import Misuse
from service.settings import Settings


def serve(options: Namespace) -> None:
    settings = settings_of(options)
    from service import server

    server.serve(settings)


def migrate(options: Namespace) -> None:
    settings = settings_of(options)
    if settings.store is None:
        raise Misuse("Say where the models are to go, with --store postgresql://... or VERMIS_STORE.")
    from service.store import migration

    count = migration.migrate(settings.data_dir, settings.store.get_secret_value())
    print(json.dumps({"models": count}) if options.json else f"Models moved from {settings.data_dir}: {count:,}")


def settings_of(options: Namespace) -> Settings:
    """The environment's settings, under those that the options give."""
    given = {name: value for name, value in vars(options).items() if name in Settings.model_fields}
    given = {name: value for name, value in given.items() if value is not None}
    try:
        return Settings(**given)
    except ValidationError as error:
        # The value is not repeated: it may be a secret.
        fault = error.errors()[0]
        name = str(next(iter(fault["loc"]), "*"))
        source = f"--{name.replace('_', '-')}" if name in given else f"VERMIS_{name.upper()}"
        raise Misuse(f"{source} is not valid: {fault['msg']}.") from None
