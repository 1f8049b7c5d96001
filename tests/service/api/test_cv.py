import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import LeaveOneOut, TimeSeriesSplit, cross_val_predict


def line(rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 3))
    return x, x @ [1, -2, 0.5] + rng.normal(size=rows)


def test_a_fold_for_each_row_is_leave_one_out(server):
    x, y = line(20)
    model = server.model(l2=0)
    found = server.post(f"{model}/fit", {"X": x.tolist(), "y": y.tolist()}, cv=20)["metrics"]
    errors = y - cross_val_predict(LinearRegression(), x, y, cv=LeaveOneOut())
    assert found["cv"]["mse"] == pytest.approx(np.mean(errors**2))
    assert sorted(found["cv"]["fold_losses"]) == pytest.approx(sorted(errors**2 / 2))
    assert server.get(model)["metrics"]["cv"] == found["cv"]
    assert server.post(f"{model}/fit", {"X": x.tolist(), "y": y.tolist()})["metrics"]["cv"] is None


def test_ordered_folds_train_on_the_past_only(server):
    x, y = line(103)
    found = server.post(f"{server.model(l2=0)}/fit", {"X": x.tolist(), "y": y.tolist()}, cv=4, ordered=True)
    errors = [
        y[later] - LinearRegression().fit(x[past], y[past]).predict(x[later])
        for past, later in TimeSeriesSplit(4).split(x)
    ]
    assert found["metrics"]["cv"]["n"] == 80
    assert found["metrics"]["cv"]["fold_losses"] == pytest.approx([np.mean(each**2) / 2 for each in errors])


def test_noise_is_not_learned_across_folds_and_a_lone_class_does_no_harm(server):
    rng = np.random.default_rng(0)
    records = [
        {"code": f"c{code}", "a": a} for code, a in zip(rng.integers(100, size=300), rng.normal(size=300), strict=True)
    ]
    y = ["rare", *rng.choice(["no", "yes"], 299).tolist()]
    model = server.model("logistic_regression", l2=1e-4, positive="yes")
    found = server.post(f"{model}/fit", {"X": records, "y": y}, cv=5)["metrics"]
    assert found["fit"]["auc"] > 0.75
    assert found["cv"]["auc"] == pytest.approx(0.5, abs=0.1)
    assert found["cv"]["log_loss"] > found["fit"]["log_loss"]


@pytest.mark.parametrize(
    ("query", "cause"),
    [({"cv": 5}, "too few for 5 folds"), ({"ordered": True}, "needs `cv`"), ({"cv": 3, "ordered": True}, "Fold 1 of")],
)
def test_folds_that_cannot_be_made_are_refused_and_change_nothing(server, query, cause):
    model = server.model("logistic_regression")
    response = server.send(f"{model}/fit", {"X": [[0], [1], [2], [3]], "y": [0, 0, 1, 1]}, **query)
    assert response.status_code == 422
    assert cause in response.json()["detail"]
    assert server.get(model)["version"] == 0
