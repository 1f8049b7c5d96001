from algorithms.model.predict.inference import predict
from algorithms.model.reports.evaluation import Evaluation
from tests.algorithms.blocks import create, learn, named, rows_of


def test_a_model_of_one_class_gets_no_credit_for_another():
    model = learn(create("logistic_regression", rule="sgd", bias=False), named([[1], [2]]), ["a", "a"])
    rows = rows_of(model, named([[-5], [-5]]), ["a", "b"])
    evaluation = Evaluation(model)
    evaluation.add(rows)
    found = evaluation.report()["metrics"]
    assert predict(model, rows, [])["predictions"] == ["a", "a"]
    assert (found["confusion"], found["loss"]) == ([[1, 0], [1, 0]], None)
