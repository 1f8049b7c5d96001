import json

from openapi.generate import TARGET, document


def test_the_committed_document_has_not_drifted():
    assert json.loads(TARGET.read_bytes()) == json.loads(document()), "Run `make openapi`, and commit the result."


def test_the_service_serves_the_same_document(server):
    assert server.get("/openapi.json") == json.loads(document())
