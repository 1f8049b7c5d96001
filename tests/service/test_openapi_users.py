"""The OpenAPI document as others use it: the examples in /docs, and a client generated from it."""

import importlib
import io
import subprocess
import sys
from pathlib import Path

import pytest

from tests.server import Server


@pytest.fixture(scope="module")
def fresh():
    with Server("--in-memory") as server:
        yield server


def examples(item):
    """The values that Swagger UI offers for a parameter or a body, with the one that it starts with first."""
    if "examples" in item:
        return [example["value"] for example in item["examples"].values()]
    return [item["example"]] if "example" in item else []


def in_page_order(document):
    operations = [(method, path, each) for path, item in document["paths"].items() for method, each in item.items()]
    tags = [tag["name"] for tag in document["tags"]]
    return sorted(operations, key=lambda each: tags.index(each[2]["tags"][0]))


def requests_of(operation, by_hand):
    """Its parameters and body as they stand, and then with each other example chosen in turn."""
    offered = {
        each["name"]: found
        for each in operation.get("parameters", ())
        if (found := examples(each) or ([by_hand[each["name"]]] if each.get("required") else []))
    }
    content = operation.get("requestBody", {}).get("content", {})
    bodies = [(media_type, body) for media_type, item in content.items() for body in examples(item)]
    if content and not bodies:
        [media_type] = [name for name, item in content.items() if item["schema"].get("format") == "binary"]
        bodies = [(media_type, by_hand["file"])]
    bodies = bodies or [(None, None)]
    first = {name: values[0] for name, values in offered.items()}
    yield from ((first, *body) for body in bodies)
    yield from ((first | {name: value}, *bodies[0]) for name, values in offered.items() for value in values[1:])


def test_every_example_in_the_docs_works_from_top_to_bottom(fresh):
    # No example can give these two. A reader copies them from the replies that the descriptions name.
    by_hand, failures = {"file": b"", "version": 0}, []
    # Nor can one give a fleet, which the description of its ID asks for.
    fresh.client.put("/v1/models/pumps", json={"algorithm": "linear_regression", "by": "pump"})
    fresh.post("/v1/models/pumps/learn", {"x": {"pump": "p-17", "load": 1}, "y": 2})
    for method, path, operation in in_page_order(fresh.get("/openapi.json")):
        for values, media_type, body in requests_of(operation, by_hand):
            query = {name: value for name, value in values.items() if f"{{{name}}}" not in path and value != ""}
            sent = {"json" if isinstance(body, dict) else "content": body}
            headers = {"content-type": media_type} if media_type else {}
            url = path.format(**values)
            with fresh.client.stream(method, url, params=query, headers=headers, **sent) as response:
                if "event-stream" not in response.headers.get("content-type", ""):
                    response.read()
            if not response.is_success:
                failures.append((method, url, query, body, response.text))
            elif operation["operationId"] == "export":
                by_hand["file"] = response.content
            elif operation["operationId"] == "model_metadata":
                by_hand["version"] = response.json()["versions"][0]
    assert not failures, "\n".join(map(str, failures))


def test_no_field_has_a_default_that_would_make_it_required_in_typescript(fresh):
    schemas = fresh.get("/openapi.json")["components"]["schemas"]
    assert not [name for name, each in schemas.items() for f in each.get("properties", {}).values() if "default" in f]
    assert schemas["LinearRegressionSpec"]["required"] == ["algorithm"]


def test_a_generated_python_client_creates_fits_learns_predicts_and_exports(fresh, tmp_path, monkeypatch):
    (tmp_path / "openapi.json").write_bytes(fresh.client.get("/openapi.json").content)
    # Its formatting hooks take longer than the generation.
    (tmp_path / "config.yml").write_text("post_hooks: []")
    generator = Path(sys.executable).with_name("openapi-python-client")
    options = ["--path", "openapi.json", "--config", "config.yml", "--meta", "none", "--output-path", "generated"]
    run = subprocess.run([generator, "generate", *options], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert "will not be generated" not in run.stdout + run.stderr
    monkeypatch.syspath_prepend(tmp_path)
    models, types = importlib.import_module("generated.models"), importlib.import_module("generated.types")

    def call(name, model_id, **arguments):
        return importlib.import_module(f"generated.api.{name}").sync(model_id, client=client, **arguments)

    with importlib.import_module("generated").Client(fresh.url, httpx_args={"trust_env": False}) as client:
        spec = models.LinearRegressionSpec(algorithm="linear_regression", l2=0.0)
        assert call("models.create", "line", body=spec).spec.l2 == 0
        fit = call("rows.fit", "line", body=models.FitJsonManyRows(x=[[0], [1], [2], [3]], y=[1, 3, 5, 7]))
        assert (fit.bias, fit.weights["x1"]) == pytest.approx((1, 2))
        assert call("rows.learn", "line", body=models.LearnJsonOneRow(x=[4], y=9)).n_samples == 5
        predictions = call("rows.predict", "line", body=models.PredictJsonOneRow(x=[5])).predictions
        assert predictions == pytest.approx([11], abs=0.01)
        exported = types.File(io.BytesIO(call("versions.export", "line").payload.read()))
        assert call("versions.import_model", "copy", body=exported).n_samples == 5
        assert call("models.read", "absent").code == "model_not_found"
        for each in fresh.get("/v1/examples")["examples"]:
            assert call("models.read", fresh.model(**each["spec"]).rpartition("/")[2]).spec.to_dict().keys() >= {
                *each["spec"]
            }
