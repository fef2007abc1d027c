"""Commands and Python on a real S3-compatible server."""

import gzip
import io
import json
import os
import subprocess
from unittest.mock import patch

import pandas as pd
import pytest

import nownext as api
from nownext_core.bundle.manifest import MANIFEST, read_manifest
from nownext_core.util.urls import Url
from support import groups
from support.cli import NETWORK_ALONE, nownext, refusal
from support.logs import START
from support.processes import NOWNEXT
from support.storage import KEY, SECRET

pytestmark = pytest.mark.slow
HISTORY = [{"item_id": "i1", "timestamp": START}]


def facts(log, *flags):
    found = nownext("inspect", log, "--json", *flags).json()
    return found["events"], found["users"], found["items"], found.get("types")


def test_a_file_a_folder_and_a_glob_give_what_the_local_log_gives(minio, shop_log):
    header, *rows = shop_log.read_bytes().splitlines(keepends=True)
    for name, content in {
        "a b/part+1.csv": b"".join([header, *rows[::2]]),
        "a b/deeper/part ü.csv.gz": gzip.compress(b"".join([header, *rows[1::2]])),
        "a b/_SUCCESS": b"done",
        "a b/.part.crc": b"\0",
        "a b/_temporary/x.csv": b"a,b\n1",
        "a b/empty.csv": b"",
        "a bc/other.csv": b"a,b\n1",
    }.items():
        minio.files.pipe_file(f"shop/{name}", content)
    whole = minio.put(shop_log, "events [1].csv")
    for url in (whole, "s3://shop/a b", "s3://shop/a b/", "s3://shop/a b/**/part*", shop_log.as_uri()):
        assert facts(url) == facts(shop_log), url


def test_partition_folders_are_columns(minio):
    for kind in ("view", "buy"):
        minio.files.pipe_file(f"shop/parts/event_type={kind}/0.csv", f"user,item,time\nu,{kind},{START}\n".encode())
    assert facts("s3://shop/parts")[3] == {"view": 1, "buy": 1}


def test_from_a_log_to_lists_with_nothing_but_the_run_on_this_machine(minio, tmp_path, shop, smallest):
    log, items = minio.put(shop.log, "log.csv"), minio.put(shop.log.with_name("items.csv"), "items.csv")
    run, bundle, store = tmp_path / "run", "s3://shop/models/first", f"sqlite:///{tmp_path}/store.db"
    said = nownext("train", log, "--items", items, "--out", run, *smallest, "--epochs", 1, *NETWORK_ALONE).err
    minio.files.pipe_file("shop/models/first/encoder.onnx", b"an upload that broke off")
    with patch.object(Url, "upload", autospec=True, side_effect=Url.upload) as upload:
        assert api.load_run(run).export(bundle) == bundle
    assert upload.call_args.args[0].name == MANIFEST
    assert "already exists" in refusal("export", run, "--out", bundle)
    assert nownext("evaluate", bundle, log, "--json").json()["ndcg@10"] == pytest.approx(
        api.load_run(run).evaluate(shop.log)["ndcg@10"], abs=1e-3
    )
    assert api.Recommender(bundle).recommend(history=HISTORY).items[0].title

    nownext("load", log, "--items", items, "--store", store)
    for command in (("dump",), ("batch", bundle, "--at", START)):
        for out in (f"s3://shop/out/{command[0]}.parquet", tmp_path / "here.parquet"):
            said += nownext(*command, "--store", store, "--out", out).err
        there = pd.read_parquet(io.BytesIO(minio.files.cat_file(f"shop/out/{command[0]}.parquet")))
        pd.testing.assert_frame_equal(there, pd.read_parquet(tmp_path / "here.parquet"))
    assert facts("s3://shop/out/dump.parquet")[:3] == facts(shop.log)[:3]

    stored = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    stored += [said.encode(), *minio.files.cat("shop/models", recursive=True, on_error="omit").values()]
    assert not any(secret.encode() in content for secret in (KEY, SECRET) for content in stored)


def test_items_are_added_from_one_url_to_another(minio, semantic, grown):
    new = minio.put(grown.with_name("new.jsonl"), "new.jsonl")
    nownext("add-items", minio.put(semantic.bundle, "semantic"), "--items", new, "--out", "s3://shop/grown")
    assert json.loads(minio.files.cat_file(f"shop/grown/{MANIFEST}"))["version"] == read_manifest(grown).version
    assert api.Recommender("s3://shop/grown").similar(groups.NEW[0]).items


def test_mistakes_are_named(minio, tmp_path, shop):
    store, cut = f"sqlite:///{tmp_path}/store.db", minio.put(shop.bundle, "cut")
    nownext("load", shop.log, "--store", store)
    minio.files.pipe_file("shop/cut/encoder.onnx", b"cut")
    minio.files.pipe_file("shop/bad.csv", b"user,item,time\nu,i,never\n")
    for command, cause in {
        ("inspect", "s3://shop/absent.csv"): "There is no file at s3://shop/absent.csv",
        ("inspect", "s3://absent/a.csv"): "s3://absent/a.csv",
        ("inspect", "s3://shop/bad.csv"): "s3://shop/bad.csv",
        ("inspect", "s4://shop/a.csv"): "not a kind of URL",
        ("inspect", f"s3://{KEY}:a/b@shop/a.csv"): "must not hold a password",
        ("dump", "--store", store, "--out", "s3://absent/a.jsonl"): "no such file or bucket",
        ("train", shop.log, "--out", "s3://shop/run"): "on this machine",
        ("evaluate", cut, shop.log): "encoder.onnx does not match its checksum",
        ("evaluate", "s3://shop/absent", shop.log): "not a bundle",
    }.items():
        assert cause in refusal(*command), command
    assert not minio.files.exists("absent")


@pytest.mark.parametrize(
    ("secret", "cause"), [("wrong-secret", "access was refused"), ("", "AWS_SECRET_ACCESS_KEY")], ids=["wrong", "none"]
)
def test_bad_credentials_are_named_and_not_shown(minio, secret, cause):
    env = {**os.environ, "AWS_SECRET_ACCESS_KEY": secret}
    done = subprocess.run([*NOWNEXT, "inspect", "s3://shop/a.csv"], env=env, capture_output=True, text=True)
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
    assert KEY not in done.stderr
    assert "wrong-secret" not in done.stderr
