"""Random faults on two replicas and a Redis cluster under mixed traffic. benchmarks/chaos.py runs the long form."""

import math
import signal
import subprocess
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from random import Random

import redis

from nownext_core.bundle.manifest import read_manifest
from nownext_core.util.progress import progress_bar
from support.ledger import USERS, Ledger, Risk
from support.processes import Server, eventually, program
from support.stores import redis_cluster

FAULTS = ("kill_redis", "freeze_redis", "failover", "reshard", "kill_replica", "freeze_replica", "swap")
_UNREPLICATED_SECONDS = 1.0  # Writes this near to the loss of a master may not have reached its replica.


class Faults:
    """Each method of FAULTS does harm, and returns when the harmed part is back."""

    def __init__(self, nodes, replicas, bundles, chance):
        self.nodes, self.replicas, self.bundles, self.chance = nodes, replicas, list(bundles), chance
        self.risks = []

    def kill_redis(self):
        self._lose_node(lambda node: node.kill(), lambda node: node.start())

    def freeze_redis(self):
        self._lose_node(lambda node: node.signal(signal.SIGSTOP), lambda node: node.signal(signal.SIGCONT))

    def failover(self):
        node = self.chance.choice(self._with_role("slave"))
        node.call("CLUSTER FAILOVER")
        eventually(lambda: node in self._with_role("master"))

    def reshard(self):
        masters = sorted(self._with_role("master"), key=lambda node: len(self._slots(node)))
        source, target = masters.pop(), self.chance.choice(masters)
        names = [node.call("CLUSTER MYID").decode() for node in (source, target)]
        move = f"--cluster reshard 127.0.0.1:{source.port} --cluster-from {names[0]} --cluster-to {names[1]}"
        count = str(self.chance.randrange(50, 400))
        command = [program("redis-cli"), *move.split(), "--cluster-slots", count, "--cluster-yes"]
        subprocess.run(command, check=True, capture_output=True, timeout=120)

    def kill_replica(self):
        replica = self.chance.choice(self.replicas)
        replica.kill()
        replica.start()

    def freeze_replica(self):
        replica = self.chance.choice(self.replicas)
        replica.signal(signal.SIGSTOP)
        self._wait()
        replica.signal(signal.SIGCONT)

    def swap(self):
        self.bundles.reverse()
        self.chance.choice(self.replicas).ask("PUT", "/models/a", {"bundle": self.bundles[0].name})
        version = read_manifest(self.bundles[0]).version
        eventually(lambda: all(replica.ask("GET", "/readyz")["models"]["a"] == version for replica in self.replicas))

    def cluster_is_up(self):
        """By its own account: every node is fine, and they agree on who has which slots."""
        with suppress(redis.RedisError):
            fine = all(node.call("CLUSTER INFO")["cluster_state"] == "ok" for node in self.nodes)
            return fine and len({str(self._layout(node)) for node in self.nodes}) == 1
        return False

    def is_replicated(self):
        links = [node.call("INFO").get("master_link_status") for node in self.nodes]
        flags = [entry["flags"] for node in self.nodes for entry in node.call("CLUSTER NODES").values()]
        return links.count("up") == 3 and "fail" not in str(flags) and self.cluster_is_up()

    def _lose_node(self, harm, heal):
        node = self.chance.choice(self._with_role(self.chance.choice(["master"] * 3 + ["slave"])))
        slots, start = self._slots(node), time.monotonic()
        harm(node)
        self._wait()
        heal(node)
        eventually(self.cluster_is_up)
        self.risks.append(Risk(slots, start - _UNREPLICATED_SECONDS, time.monotonic() + _UNREPLICATED_SECONDS))

    def _wait(self):
        """Shorter or longer than the cluster needs for a failover."""
        time.sleep(self.chance.uniform(0.2, 3.5))

    def _with_role(self, role):
        return [node for node in self.nodes if node.call("INFO")["role"] == role]

    def _layout(self, node):
        return sorted((start, end, master[1]) for start, end, master, *_ in node.call("CLUSTER", "SLOTS"))

    def _slots(self, node):
        return {slot for start, end, port in self._layout(node) if port == node.port for slot in range(start, end + 1)}


def seconds_until_normal(replicas, users):
    """Until each replica has taken a write, and given a list that is not degraded, for each of these users."""

    def is_normal(replica):
        events = [{"user_id": f"{user} again", "item_id": "probe", "timestamp": 1} for user in users]
        return (
            replica.ask("GET", "/readyz")["store"] == "ok"
            and replica.http.post("/events", json={"events": events}).is_success
            and all(replica.recommend(user_id=user, track=False)["source"] != "degraded" for user in users)
        )

    started = time.monotonic()
    eventually(lambda: all(map(is_normal, replicas)))
    return time.monotonic() - started


def run_chaos(folder, models, names, count, seed):
    """`names` are two bundles in the folder `models`. Every kind of fault comes equally often, in a seeded order."""
    chance, recoveries, bundles = Random(seed), defaultdict(list), [models / name for name in names]
    kinds = (list(FAULTS) * math.ceil(count / len(FAULTS)))[:count]
    chance.shuffle(kinds)
    with ExitStack() as stack:
        url, nodes = stack.enter_context(redis_cluster(folder, "--appendonly", "yes", replicas=1))
        flags = "--model", f"a={bundles[0]}", "--models-dir", models, "--store", url
        replicas = [stack.enter_context(Server(folder, *flags)) for _ in range(2)]
        faults, ledger = Faults(nodes, replicas, bundles, chance), Ledger(replicas, seed)
        with ledger.traffic(), progress_bar() as bar:
            for kind in bar.track(kinds, description="Faults"):
                eventually(faults.is_replicated)
                time.sleep(chance.uniform(0.2, 0.6))
                getattr(faults, kind)()
                eventually(faults.cluster_is_up)
                recoveries[kind].append(seconds_until_normal(replicas, USERS[:16]))
        eventually(faults.is_replicated)
        seconds_until_normal(replicas, USERS[:16])
        return ledger.check(url, faults.risks)._replace(recoveries=dict(recoveries))
