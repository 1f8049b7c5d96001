"""The last steps of the OpenAPI document: what FastAPI leaves out, and what client generators would misread."""

from typing import Any

from service.api.schemas import Problem

_SUBSCHEMAS = ("items", "additionalProperties")
_SUBSCHEMA_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")


def completed(document: dict[str, Any]) -> dict[str, Any]:
    components = document["components"]
    components["schemas"].setdefault("Problem", Problem.model_json_schema())
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{}, {"token": []}]
    for schema in components["schemas"].values():
        _for_generators(schema)
    for path in document["paths"].values():
        for parameter in (each for operation in path.values() for each in operation.get("parameters", ())):
            _for_swagger(parameter)
    return document


def _for_swagger(parameter: dict[str, Any]) -> None:
    """Swagger UI fills in a parameter from its own examples, and not from its schema's. An empty one is not sent."""
    values = parameter["schema"].pop("examples", [])
    if len(values) == 1:
        parameter["example"] = values[0]
    elif values:
        parameter["examples"] = {str(value) or "none": {"value": value} for value in values}


def _for_generators(schema: dict[str, Any]) -> None:
    if "default" in schema:
        # openapi-typescript makes a field with a `default` required.
        schema["x-default"] = schema.pop("default")
    for choice in schema.get("anyOf", ()):
        if "const" in choice:
            # openapi-python-client raises at a `const` that does not match, without trying the other choices.
            choice["enum"] = [choice.pop("const")]
    inner = [*schema.get("properties", {}).values(), *(schema.get(name) for name in _SUBSCHEMAS)]
    for each in [*inner, *(choice for name in _SUBSCHEMA_LISTS for choice in schema.get(name, ()))]:
        if isinstance(each, dict):
            _for_generators(each)
