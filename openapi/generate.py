"""Write openapi.json from the routes. Run it with `make openapi`."""

import json
from pathlib import Path

from service.app import routes

TARGET = Path(__file__).with_name("openapi.json")


def document() -> str:
    return json.dumps(routes().openapi(), indent=2, ensure_ascii=False) + "\n"


if __name__ == "__main__":
    TARGET.write_text(document(), encoding="utf-8")
