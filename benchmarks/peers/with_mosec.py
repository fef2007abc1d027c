"""python with_mosec.py --address 127.0.0.1 --port PORT"""

import mosec
from recommender import BATCH, WAIT_MS, Listed, Recommender


class Worker(mosec.Worker):
    def __init__(self) -> None:
        super().__init__()
        self.recommender = Recommender()

    def forward(self, asked: dict[str, str] | list[dict[str, str]]) -> Listed | list[Listed]:
        if isinstance(asked, list):
            return self.recommender.for_users([one["user_id"] for one in asked])
        return self.recommender.for_users([asked["user_id"]])[0]


if __name__ == "__main__":
    server = mosec.Server()
    server.append_worker(Worker, max_batch_size=BATCH, max_wait_time=WAIT_MS, route="/recommend")
    server.run()
