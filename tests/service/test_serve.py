"""Starting the server, and who may call it."""

import os
import signal
from pathlib import Path
from unittest.mock import patch

import httpx
import pytest

from nownext_core.model.runtime import onnxruntime
from support.cli import nownext, refusal
from support.processes import Redis, Server, eventually

KEYS = {"NOWNEXT_API_KEY": "caller-secret", "NOWNEXT_ADMIN_KEY": "admin-secret"}


def test_health_readiness_and_metrics(server):
    assert server.ask("GET", "/healthz") == {"status": "ok"}
    ready = server.ask("GET", "/readyz")
    assert (list(ready["models"]), ready["store"]) == (["shop"], "ok")
    names = [("replies_total", {"source": "model"}), ("history_items_total", {}), ("unknown_items_total", {})]
    before = [server.metric(name, **labels) for name, labels in names]
    server.recommend(history=[{"item_id": item, "timestamp": 5} for item in ("i1", "i2", "?")])
    assert [server.metric(name, **labels) - old for (name, labels), old in zip(names, before, strict=True)] == [1, 3, 1]


@pytest.mark.skipif(not Path("/proc").exists(), reason="needs /proc")
def test_the_server_process_does_not_hold_pytorch(server):
    server.recommend(user_id="u1")
    libraries = Path(f"/proc/{server.process.pid}/maps").read_text()
    assert "onnxruntime" in libraries
    assert "libtorch" not in libraries


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--model", "bundle"), "NAME=BUNDLE"),
        (("--model", "a=other"), "names a twice"),
        (("--weight", "b=1"), "not a --model"),
        (("--allow-host", "recs:8000"), "no port"),
        (("--weight", "a=lots"), "must be a number"),
        (("--weight", "a=0"), "above 0"),
        (("--host", "0.0.0.0"), "Set both NOWNEXT_API_KEY and NOWNEXT_ADMIN_KEY"),
        (("--allow-origin", "*"), "must name one site"),
        (("--root-path", "https://shop.example/recs"), "must be a path"),
        (("--expire-idle", "6m"), "m is minutes"),
        (("--store", "mysql://db"), "--store must be"),
        pytest.param(
            ("--device", "cuda"),
            "onnxruntime-gpu[cuda,cudnn]",
            marks=pytest.mark.skipif("CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="CUDA"),
        ),
    ],
)
def test_a_mistaken_start_is_explained(shop, tmp_path, monkeypatch, flags, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NOWNEXT_API_KEY", "only one of the two")
    assert cause in refusal("serve", "--model", f"a={shop.bundle}", "--port", 0, *flags)


def test_a_cuda_provider_that_does_not_load_stops_the_start(shop, tmp_path, monkeypatch):
    """ONNX Runtime itself would go on with the CPU."""
    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        pytest.skip("this machine has CUDA")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        assert "could not start CUDA" in refusal(
            "serve", "--model", f"a={shop.bundle}", "--port", 0, "--device", "cuda"
        )


def test_the_port_variable_of_a_kubernetes_service_is_not_ours(shop, monkeypatch):
    monkeypatch.setenv("NOWNEXT_PORT", "tcp://10.0.0.1:8000")
    with patch("nownext_service.server.serve") as serve:
        nownext("serve", "--model", f"a={shop.bundle}")
    assert serve.call_args.args[0].port == 8000


def test_with_allowed_hosts_no_auth_refuses_other_names(tmp_path, shop):
    with Server(
        tmp_path, "--model", f"a={shop.bundle}", "--no-auth", env={"NOWNEXT_ALLOW_HOST": "Recs other"}
    ) as server:
        hosts = "recs:8000", "OTHER", "localhost:1", "rebound.example", "recs.rebound.example"
        found = [server.http.get("/history?user_id=u", headers={"host": host}).status_code for host in hosts]
        assert found == [200, 200, 200, 403, 403]


def test_a_placeholder_is_no_user(server):
    reply = server.recommend(user_id="undefined")
    assert (reply["source"], "placeholder" in reply["warnings"][-1]) == ("popular", True)
    before = server.report("default")["arms"]["shop"]["users"]
    server.recommend(user_id="NULL")
    assert server.report("default")["arms"]["shop"]["users"] == before


def test_a_taken_port_is_explained(shop, server, loaded_redis):
    assert "in use" in refusal(
        "serve", "--model", f"a={shop.bundle}", "--port", server.port, "--store", loaded_redis.url
    )


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://shop.example"},
        {"origin": "null"},
        {"host": "rebound.example"},
        {"sec-fetch-site": "cross-site"},
    ],
)
def test_without_keys_foreign_pages_are_refused(server, headers):
    for reply in (
        server.http.post("/recommend", json={"user_id": "u1"}, headers=headers),
        server.http.get("/history?user_id=u1", headers=headers),
    ):
        assert (reply.status_code, reply.json()["code"]) == (403, "foreign_request")
    assert server.http.post("/recommend", json={"user_id": "u1"}, headers={"origin": server.url}).status_code == 200


def test_keys_and_settings_come_from_variables_and_stay_out_of_logs_and_metrics(tmp_path, shop):
    with Redis(tmp_path, "--requirepass", "store-secret") as redis:
        variables = {
            **KEYS,
            "NOWNEXT_MODEL": f"a={shop.bundle} b={shop.bundle}",
            "NOWNEXT_WEIGHT": "a=0",
            "NOWNEXT_STORE": f"redis://:store-secret@127.0.0.1:{redis.port}",
            "NOWNEXT_ACCESS_LOG": "true",
            "NOWNEXT_ALLOW_ORIGIN": "https://Shop.example/",
        }
        with Server(tmp_path, env=variables) as server:

            def statuses(method, path, body=None):
                keys = [None, "wrong-secret", "é".encode(), *KEYS.values()]
                headers = [{"authorization": b"Bearer " + os.fsencode(key)} if key else {} for key in keys]
                return [server.http.request(method, path, json=body, headers=sent).status_code for sent in headers]

            assert statuses("POST", "/recommend", {"user_id": "user-secret"}) == [401, 401, 401, 200, 200]
            assert statuses("GET", "/history?user_id=user-secret") == [401, 401, 401, 200, 200]
            assert statuses("DELETE", "/history?user_id=user-secret") == [401, 401, 401, 403, 200]
            assert statuses("PUT", "/items", {"items": []}) == [401, 401, 401, 403, 200]
            assert statuses("GET", "/user-secret") == [401, 401, 401, 404, 404]
            for path in ("/healthz", "/readyz", "/metrics", "/docs", "/openapi.json"):
                assert statuses("GET", path) == statuses("HEAD", path) == [200] * 5
            for origin, allowed in (("https://shop.example", "https://shop.example"), ("https://other.example", None)):
                asking = {"access-control-request-method": "POST", "access-control-request-headers": "authorization"}
                preflight = server.http.options("/recommend", headers={"origin": origin, **asking})
                keyless = server.http.post("/recommend", json={}, headers={"origin": origin})
                assert (preflight.is_success, keyless.status_code) == (bool(allowed), 401)
                assert {reply.headers.get("access-control-allow-origin") for reply in (preflight, keyless)} == {allowed}
            assert server.metric("replies_total", model="b") == 2
            redis.kill()
            assert statuses("GET", "/history?user_id=user-secret")[-1] == 503
            assert '"route": "/history", "status": 503' in server.log()
            assert "secret" not in server.log() + server.http.get("/metrics").text


@pytest.mark.slow
@pytest.mark.skipif(not Path("/proc").exists(), reason="needs /proc")
def test_totals_stay_right_across_workers_and_their_restarts(tmp_path, shop):
    with Server(tmp_path, "--model", f"a={shop.bundle}", "--workers", 2, env={"TMPDIR": str(tmp_path)}) as server:

        def workers():
            children = Path(f"/proc/{server.process.pid}/task/{server.process.pid}/children").read_text().split()
            try:
                return [int(pid) for pid in children if b"counter_" in Path(f"/proc/{pid}/maps").read_bytes()]
            except (FileNotFoundError, ProcessLookupError):  # One has just ended.
                return workers()

        for round_number in range(1, 4):
            eventually(lambda: len(workers()) == 2)
            with httpx.Client(
                base_url=server.url, headers={"connection": "close"}, trust_env=False, timeout=30
            ) as fresh:
                for _ in range(20):
                    assert fresh.post("/recommend", json={"user_id": "u"}).status_code == 200
                total = f'nownext_replies_total{{model="a",source="popular"}} {20 * round_number}.0'
                eventually(
                    lambda total=total: total in fresh.get("/metrics").text
                )  # A reply is counted after it is sent.
            victim = workers()[0]
            os.kill(victim, signal.SIGKILL)
            eventually(lambda victim=victim: victim not in workers())
        assert len(list(tmp_path.glob("nownext-*/counter_*.db"))) == 2
