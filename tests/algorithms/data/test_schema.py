from tests.algorithms.blocks import create, dump, learn, load, named


def test_models_that_share_their_features_still_grow_apart():
    first = learn(create(), named([[1, 2], [2, 1]]), [1, 2])
    second = load(dump(first))
    assert second.state.schema.features is first.state.schema.features
    wider = learn(second, [{"a": 1, "b": 2, "town": "Leeds"}], [3])
    assert (list(wider.state.schema.features), first.state.term_names()) == (["a", "b", "town"], ["a", "b"])
    assert list(first.state.schema.features) == ["a", "b"]
