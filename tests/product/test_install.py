"""Installing outside the checkout. These download packages, so they run only with `pytest -m install`."""

import re
import shutil
import subprocess
import sys
import sysconfig
from importlib.metadata import distribution
from pathlib import Path

import pytest

from support.cli import NETWORK_ALONE
from support.groups import NEW, write_items
from support.processes import Server

pytestmark = [pytest.mark.install, pytest.mark.slow]
LARGE = ("torch", "sympy", "networkx", "scipy", "onnxscript", "matplotlib", "fonttools")
ROOT = Path(__file__).parents[2]


def run(*command, cwd, status=0):
    done = subprocess.run([str(part) for part in command], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def committed_copy(folder):
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).stdout.splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "Copy", cwd=folder)
    return folder


def check_demo(nownext, folder):
    with Server(folder, command=(nownext, "demo"), env={"PYTHONPATH": ""}) as demo:
        assert demo.recommend(user_id="1")["source"] == "model"


def link_installed(names, environment):
    """Lends large packages to an environment, which saves unpacking and compiling them again."""
    site = Path(sysconfig.get_path("purelib", vars={"base": environment}))
    for installed in map(distribution, names):
        for top in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            (site / top).symlink_to(installed.locate_file(top))


def test_the_wheel_and_the_git_url(tmp_path, shop, semantic, empty_redis, smallest, request):
    source = committed_copy(tmp_path / "source")
    run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", source, cwd=tmp_path)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=tmp_path)
    python, nownext = (tmp_path / "env" / "bin" / name for name in ("python", "nownext"))
    pip = (sys.executable, "-m", "pip", "--python", python)
    install = (*pip, "install", "--no-compile")

    run(*install, wheel, cwd=tmp_path)
    assert "No module named 'torch'" in run(python, "-c", "import torch", cwd=tmp_path, status=1).stderr
    assert "[train]" in run(nownext, "train", shop.log, "--out", "run", cwd=tmp_path, status=2).stderr
    assert "[s3]" in run(nownext, "inspect", "s3://shop/log.csv", cwd=tmp_path, status=2).stderr
    training = f"import nownext; nownext.train('{shop.log}', out='run')"
    assert "NownextError: This needs" in run(python, "-c", training, cwd=tmp_path, status=1).stderr
    assert "NDCG@10" in run(nownext, "evaluate", shop.bundle, shop.log, cwd=tmp_path).stdout
    run(nownext, "load", shop.log, "--store", empty_redis.url, cwd=tmp_path)
    new_items = write_items(tmp_path / "new.jsonl", NEW)
    run(nownext, "add-items", semantic.bundle, "--items", new_items, "--out", "grown", cwd=tmp_path)
    models = ("--model", f"a={shop.bundle}", "--model", "b=grown")
    with Server(tmp_path, *models, "--store", empty_redis.url, command=(nownext, "serve")) as base:
        assert base.recommend(user_id="u1", model="a")["source"] == "model"
        ask = {"history": [{"item_id": "i1", "timestamp": 1, "timezone": "Asia/Tokyo"}], "at": 2}
        in_python = f"print(*(item.item_id for item in nownext.Recommender('{shop.bundle}').recommend(**{ask}).items))"
        listed = run(python, "-c", f"import nownext; {in_python}", cwd=tmp_path).stdout.split("\n")[0]
        assert listed == " ".join(base.top(**ask, model="a"))
        assert base.recommend(history=[{"item_id": NEW[0], "timestamp": 1}], model="b")["source"] == "model"

    link_installed(LARGE, tmp_path / "env")
    said = run(*install, f"{wheel}[train]", cwd=tmp_path).stdout
    assert [
        name for name in LARGE if not re.search(f"already satisfied: {name}[ <>=]", said)
    ] == []  # It asks for each.
    run(nownext, "train", shop.log, "--out", "fresh-run", *smallest, "--epochs", 1, *NETWORK_ALONE, cwd=tmp_path)
    run(nownext, "export", "fresh-run", "--out", "fresh", cwd=tmp_path)
    shutil.copytree(request.getfixturevalue("demo_folder")[0], tmp_path / "demo" / "nownext-demo")
    check_demo(nownext, tmp_path / "demo")
    by_text = ("--preset", "rpg", "--items", shop.log.with_name("items.csv"))
    assert "'.[text]'" in run(nownext, "train", shop.log, *by_text, "--out", "run", cwd=tmp_path, status=2).stderr

    run(*pip, "uninstall", "-y", "nownext", cwd=tmp_path)
    run(*install, f"git+{source.as_uri()}", cwd=tmp_path)
    assert "events" in run(nownext, "inspect", shop.log, cwd=tmp_path).stdout
