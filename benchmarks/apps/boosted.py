"""LightGBM behind FastAPI, at its quickest: the booster itself, on one thread, and replies that skip the encoder."""

import lightgbm
import numpy as np
from fastapi import FastAPI
from fastapi.responses import JSONResponse
from pydantic import BaseModel

app = FastAPI()
boosters: dict[str, lightgbm.Booster] = {}


class Matrix(BaseModel):
    X: list[list[float]]


class Table(Matrix):
    y: list[float]


@app.post("/v1/models/{name}/fit")
async def fit(name: str, table: Table) -> JSONResponse:
    boosters[name] = lightgbm.train({"verbose": -1}, lightgbm.Dataset(np.array(table.X), np.array(table.y)))
    return JSONResponse({})


@app.post("/v1/models/{name}/predict")
async def predict(name: str, matrix: Matrix) -> JSONResponse:
    return JSONResponse({"predictions": np.asarray(boosters[name].predict(np.array(matrix.X), num_threads=1)).tolist()})
