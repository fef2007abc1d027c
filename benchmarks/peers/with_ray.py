"""python with_ray.py PORT"""

import os
import signal
import sys
import tempfile
from pathlib import Path

from recommender import BATCH, WAIT_MS, Listed, Recommender

# Without this file, Ray asks the clouds' metadata addresses where it runs, even with usage statistics off.
home = tempfile.TemporaryDirectory(prefix="ray")
Path(home.name, "ray_bootstrap_config.yaml").write_text("{}")
os.environ.update(HOME=home.name, RAY_TMPDIR=home.name, RAY_USAGE_STATS_ENABLED="0")
os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", PYTHONPATH=str(Path(__file__).parent))  # Loopback only.
os.environ.update(RAY_SERVE_THROUGHPUT_OPTIMIZED="1", RAY_SERVE_DIRECT_INGRESS_MIN_HTTP_PORT=sys.argv[1])
os.environ.update(RAY_SERVE_DIRECT_INGRESS_MAX_HTTP_PORT=str(int(sys.argv[1]) + 1))

import ray  # noqa: E402
from ray import serve  # noqa: E402
from starlette.requests import Request  # noqa: E402
from starlette.responses import JSONResponse  # noqa: E402


@serve.deployment(max_ongoing_requests=64, logging_config={"enable_access_log": False}, health_check_timeout_s=3600)
class Api:
    def __init__(self) -> None:
        self.recommender = Recommender()

    @serve.batch(max_batch_size=BATCH, batch_wait_timeout_s=WAIT_MS / 1000)
    async def batched(self, user_ids: list[str]) -> list[Listed]:
        return self.recommender.for_users(user_ids)

    async def __call__(self, request: Request) -> JSONResponse:
        user_id = (await request.json())["user_id"]
        return JSONResponse(await self.batched(user_id) if BATCH > 1 else self.recommender.for_users([user_id])[0])


ray.init(address="local", num_cpus=1, include_dashboard=False, object_store_memory=10**8, log_to_driver=False)
serve.start(proxy_location="Disabled", http_options={"host": "127.0.0.1"})  # Requests go straight to the replica.
serve.run(Api.bind(), route_prefix="/recommend")
signal.pause()
