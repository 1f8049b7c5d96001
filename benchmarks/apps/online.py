"""River behind FastAPI. It keeps nothing on disk and no metrics, and its replies skip FastAPI's encoder."""

from collections import defaultdict
from typing import Any

from fastapi import FastAPI
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from river.linear_model import LinearRegression
from river.preprocessing import StandardScaler

app = FastAPI()
models: defaultdict[str, Any] = defaultdict(lambda: StandardScaler() | LinearRegression())


class Row(BaseModel):
    x: dict[str, float]


class LabelledRow(Row):
    y: float


@app.post("/v1/models/{name}/learn")
async def learn(name: str, row: LabelledRow) -> JSONResponse:
    models[name].learn_one(row.x, row.y)
    return JSONResponse({"learned": 1})


@app.post("/v1/models/{name}/predict")
async def predict(name: str, row: Row) -> JSONResponse:
    return JSONResponse({"predictions": [models[name].predict_one(row.x)]})
