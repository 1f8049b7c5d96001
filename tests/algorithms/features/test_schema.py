from tests.algorithms.blocks import create, dump, learn, load, named


def test_models_that_share_their_features_still_grow_apart():
    first = learn(create(), named([[1, 2], [2, 1]]), [1, 2])
    second = load(dump(first))
    assert second.memory.schema.features is first.memory.schema.features
    wider = learn(second, [{"a": 1, "b": 2, "town": "Leeds"}], [3])
    assert (list(wider.memory.schema.features), first.memory.term_names()) == (["a", "b", "town"], ["a", "b"])
    assert list(first.memory.schema.features) == ["a", "b"]
