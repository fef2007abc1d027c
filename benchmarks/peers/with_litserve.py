"""python with_litserve.py PORT"""

import sys

import litserve
from recommender import BATCH, WAIT_MS, Listed, Recommender


class Api(litserve.LitAPI):
    def setup(self, device: str) -> None:
        self.recommender = Recommender()

    def decode_request(self, request: dict[str, str]) -> str:
        return request["user_id"]

    def predict(self, users: str | list[str]) -> Listed | list[Listed]:
        return self.recommender.for_users(users) if self.max_batch_size > 1 else self.recommender.for_users([users])[0]


if __name__ == "__main__":
    api = Api(api_path="/recommend", max_batch_size=BATCH, batch_timeout=WAIT_MS / 1000)
    server = litserve.LitServer(api, accelerator="cpu", workers_per_device=1, fast_queue=True, timeout=False)
    server.run(host="127.0.0.1", port=int(sys.argv[1]), log_level="warning", generate_client_file=False)
