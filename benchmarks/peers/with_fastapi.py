"""python with_fastapi.py PORT"""

import sys

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from recommender import RUNTIME, STORE, Listed, Recommender
from redis.asyncio import Redis

from nownext_service.store.redis.keys import Keys

KEYS = Keys()


class Asked(BaseModel):
    user_id: str


port = sys.argv[1]
app = FastAPI(telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False})

if RUNTIME == "an empty route":

    @app.post("/recommend")
    async def empty(body: Asked) -> Listed:
        return {"items": []}
else:
    recommender, store = Recommender(), Redis.from_url(STORE)

    @app.post("/recommend")
    async def recommend(body: Asked) -> Listed:  # On one core, the loop is quicker than the thread pool.
        return recommender.for_histories([await store.get(KEYS.history(body.user_id))])[0]


uvicorn.run(app, host="127.0.0.1", port=int(port), log_level="warning", proxy_headers=False, timeout_keep_alive=600)
