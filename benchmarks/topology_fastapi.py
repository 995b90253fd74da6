"""The service that users write today, in its quick form: an async handler on LightGBM's own booster.

python -m benchmarks.topology_fastapi CSV PORT
"""

import sys

import lightgbm
import numpy as np
import pandas as pd
import uvicorn
from fastapi import FastAPI

table = pd.read_csv(sys.argv[1])
labels, classes = pd.factorize(table.pop("label"))
columns, options = list(table), {"objective": "binary", "num_leaves": 24, "num_threads": 1, "verbose": -1}
booster = lightgbm.train(options, lightgbm.Dataset(table, labels), 60)
app = FastAPI()


@app.post("/predict")
async def predict(event: dict[str, float]) -> dict:
    second = float(booster.predict(np.array([[event[name] for name in columns]]), num_threads=1)[0])
    return {"prediction": classes[int(second > 0.5)], "probabilities": {classes[0]: 1 - second, classes[1]: second}}


uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[2]), log_level="error")
