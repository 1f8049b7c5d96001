"""scikit-learn behind FastAPI, with Arrow's readers for tables. It keeps nothing on disk."""

import io
from collections.abc import Callable
from typing import Any

import fastexcel
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import LinearRegression, Ridge

from benchmarks.inputs import arrays

app = FastAPI()
SOLVERS: dict[str, Callable[[], Any]] = {
    "Ridge": lambda: Ridge(alpha=0, solver="cholesky"),
    "LinearRegression": LinearRegression,
}
READERS: dict[str, Callable[[bytes], pa.Table]] = {
    "Arrow": lambda body: pa.ipc.open_stream(body).read_all(),
    "Parquet": lambda body: pyarrow.parquet.ParquetFile(pa.BufferReader(body)).read(),
    "CSV": lambda body: pyarrow.csv.read_csv(pa.BufferReader(body)),
    "CSV.gz": lambda body: pyarrow.csv.read_csv(pa.input_stream(pa.py_buffer(body), compression="gzip")),
    "NDJSON": lambda body: pyarrow.json.read_json(pa.BufferReader(body)).flatten(),
    "xlsx": lambda body: pa.table(fastexcel.read_excel(body).load_sheet(0, eager=True)),
}


class Matrix(BaseModel):
    X: list[list[float]]
    y: list[float]


@app.post("/JSON")
async def fit_json(matrix: Matrix, solver: str, score: bool = False) -> JSONResponse:
    return _fit(np.array(matrix.X), np.array(matrix.y), solver, score)


@app.post("/LIBSVM")
async def fit_libsvm(request: Request, solver: str, score: bool = False) -> JSONResponse:
    x, y = load_svmlight_file(io.BytesIO(await request.body()), zero_based=False)
    return _fit(x.toarray(), y, solver, score)


@app.post("/{format}")
async def fit_table(format: str, request: Request, solver: str, score: bool = False) -> JSONResponse:
    return _fit(*arrays(READERS[format](await request.body())), solver, score)


def _fit(x: Any, y: Any, solver: str, score: bool) -> JSONResponse:
    model = SOLVERS[solver]().fit(x, y)
    mse = float(np.mean(np.square(model.predict(x) - y))) if score else None
    return JSONResponse({"bias": float(model.intercept_), "weights": model.coef_.tolist(), "mse": mse})
