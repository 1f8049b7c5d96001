import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np


def test_a_fit_is_listed_with_its_stage_only_while_it_runs(server):
    path, seen = server.model("logistic_regression"), []
    x = np.random.default_rng(0).normal(size=(50_000, 4))
    body = "a,b,c,d,y\n" + "".join(f"{a},{b},{c},{d},{a + b > c * d}\n" for a, b, c, d in x.tolist())
    with ThreadPoolExecutor(1) as pool:
        fit = pool.submit(server.post, f"{path}/fit", body, target="y")
        while not fit.done():
            seen += server.get(f"{path}/progress")["fits"]
            time.sleep(0.002)
    assert fit.result()["n_samples"] == len(x)
    assert {"Reading rows", "Fitting"} & {each["stage"] for each in seen}
    assert all(each["share"] is None or 0 <= each["share"] <= 1 for each in seen)
    assert server.get(f"{path}/progress") == {"fits": []}
    assert server.client.get("/v1/models/absent/progress").status_code == 404
