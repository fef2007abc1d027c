"""Builds the images without a container engine, and runs their documented commands. About 15 minutes.

    sudo PYTHONPATH=tests python benchmarks/images.py [--torch WHEEL] [--gpu]

It needs buildah, debootstrap, docker-compose and redis-server. The base is a Debian that debootstrap makes.
Each command runs as the image's user on a read-only root, but in this machine's network, on loopback.
"""

import argparse
import json
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory

from harness import check
from nownext_core.data.times import format_time, now
from support.compose import ROOT, services
from support.logs import shop_rows, write_csv
from support.processes import Redis, Server, eventually

MOST_MEGABYTES = {"serve": 750, "train": 2250}
AUTHORITIES = "/etc/ssl/certs/ca-certificates.crt"


class Images:
    """They are kept in one folder, so that nothing stays behind."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._buildah = ["buildah", f"--root={folder / 'storage'}", f"--runroot={folder / 'run'}"]

    def buildah(self, *arguments: object) -> str:
        return subprocess.check_output([*self._buildah, *map(str, arguments)], text=True).strip()

    def make_base(self) -> None:
        root = self._folder / "debian"
        packages = "--include=python3,python3-venv,ca-certificates"
        subprocess.run(["debootstrap", "--variant=minbase", packages, "bookworm", root], check=True)
        for unused in ("var/lib/apt/lists", "var/cache/apt", "usr/share/locale", "usr/share/doc"):  # As in slim images.
            shutil.rmtree(root / unused)
        shutil.copy(AUTHORITIES, f"{root}{AUTHORITIES}")  # This machine may reach packages through a proxy.
        container = self.buildah("from", "scratch")
        self.buildah("add", container, root, "/")
        self.buildah("config", "--env=PATH=/usr/sbin:/usr/bin", f"--env=SSL_CERT_FILE={AUTHORITIES}", container)
        self.buildah("commit", "--rm", container, "base")

    def build(self, target: str, torch: Path | None) -> None:
        flags = ["--isolation=chroot", "--pull-never", "--layers", "--build-arg=BASE=localhost/base"]
        if torch:
            flags += [f"--volume={torch.resolve().parent}:/wheels:ro", f"--build-arg=TORCH=/wheels/{torch.name}"]
        build = ["build", *flags, f"--file={ROOT}/docker/Dockerfile", f"--target={target}", f"--tag={target}", ROOT]
        subprocess.run([*self._buildah, *build], check=True)

    def megabytes(self, image: str) -> float:
        """Of its layers, uncompressed, as `docker images` counts."""
        layers = json.loads(json.loads(self.buildah("inspect", "--type=image", image))["Manifest"])["layers"]
        return sum(layer["size"] for layer in layers) / 1e6

    def command(self, image: str, env: Mapping[str, str], volumes: Sequence[str] = (), own: bool = True) -> list[str]:
        """The start of a command that runs in a new container: the image's own program, or one that follows."""
        container = self.buildah("from", "--pull-never", image)
        root, scratch = self.buildah("mount", container), self._folder / f"tmp-{container}"
        scratch.mkdir()
        scratch.chmod(0o1777)
        config = json.loads(self.buildah("inspect", "--type=image", image))["OCIv1"]["config"]
        mounts, script = [f"{scratch}:/tmp:rw", "/dev:/dev:rw", "/proc:/proc:rw", *volumes], []
        for source, target, mode in (mount.split(":") for mount in mounts):
            Path(root + target).mkdir(exist_ok=True)
            script.append(f"mount --rbind -o {mode} {shlex.quote(source)} {shlex.quote(root + target)}")
        script = [f"mount --bind -o ro {shlex.quote(root)} {shlex.quote(root)}", *script, 'exec "$@"']
        user = config["User"]
        return [
            *("unshare", "--mount", "sh", "-ec", "\n".join(script), "sh"),
            *("chroot", f"--userspec={user}:{user}", root, "env", "-i", f"--chdir={config['WorkingDir']}"),
            *(*config["Env"], f"HOME={config['WorkingDir']}", *(f"{name}={value}" for name, value in env.items())),
            *(config["Entrypoint"] if own else ()),
        ]

    def output(self, image: str, *command: str) -> str:
        return subprocess.check_output([*self.command(image, {}, own=False), *command], text=True)


def inspect(images: Images, target: str) -> None:
    size = images.megabytes(target)
    check(f"{target} takes {size:,.0f} MB", size < MOST_MEGABYTES.get(target, 10_000))
    packages = images.output(target, "sh", "-c", "ls /opt/nownext/lib/python3*/site-packages")
    check(f"{target} has CUDA only if it is for a GPU", ("nvidia" in packages) == target.endswith("gpu"))
    said = images.output(target, "sh", "-c", "id -u; touch /var/tmp/file 2>&1; nownext --version")
    check(f"{target} runs as a user, on a read-only root", said.startswith("10001\n") and "Read-only" in said)


class Stack:
    """Compose's `nownext` service. Only addresses and the volumes' places differ from the Compose file."""

    def __init__(self, images: Images, folder: Path, redis: Redis) -> None:
        self._images = images
        self._folder = folder
        self._redis = redis

    def volume(self, target: str) -> Path:
        folder = self._folder / "volumes" / target.strip("/")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.chown(folder, 10001)
        return folder

    def up(self, *flags: str, **variables: str) -> Server:
        service = services(**variables)["nownext"]
        env = {variable: self._here(value) for variable, value in service["environment"].items()}
        mounts = [f"{self.volume(target)}:{target}:{mode}" for target, mode in map(mount_of, service["volumes"])]
        program = self._images.command(service["build"]["target"], env, mounts)
        return Server(self._folder, command=[*program, *map(self._here, service["command"]), *flags])

    def _here(self, text: str | None) -> str:
        return (text or "").replace("redis://redis:6379", self._redis.url).replace("0.0.0.0", "127.0.0.1")


def run_the_demo(images: Images, stack: Stack) -> None:
    with stack.up("--every", "1m") as server:
        health = services()["nownext"]["healthcheck"]["test"][1:]
        images.output("train", *(part.replace(":8000", f":{server.port}") for part in health))
        replies = {(reply["arm"], reply["source"]) for reply in (server.recommend(user_id=n) for n in range(1, 30))}
        check("both models answer /recommend", replies == {("order", "model"), ("time", "model")})
        check("the console is there", "<html" in server.http.get("/").text)
        visit_again(server)
        found = retrainings(server, after=format_time(now()))
        check(f"both models are retrained: {found}", set(found) <= {"live", "worse", "waiting"})
        server.stop()


def run_a_log(stack: Stack) -> None:
    write_csv(stack.volume("/data") / "events.csv", shop_rows())
    with stack.up(LOG="/data/events.csv") as server:
        check("a first model of the log goes live", retrainings(server, after="") == ["live"])
        server.stop()


def serve_alone(images: Images, stack: Stack, folder: Path) -> None:
    """The `docker run` of the manual, with the bundle that `up` has trained."""
    models = stack.volume("/models")
    (manifest,) = models.glob("bundles/main*/manifest.json")
    env = {"NOWNEXT_API_KEY": token_hex(), "NOWNEXT_ADMIN_KEY": token_hex(), "NOWNEXT_HOST": "127.0.0.1"}
    mounts = f"{manifest.parent}:/models:ro", f"{stack.volume('/home/nownext')}:/home/nownext:rw"
    program = images.command("serve", env | {"NUMBA_DEBUG_CACHE": "1"}, mounts)
    with Server(folder, command=[*program, "serve", "--model", "main=/models"]) as server:
        server.http.headers["Authorization"] = f"Bearer {env['NOWNEXT_API_KEY']}"
        server.post("new", (server.top(user_id="new")[0],))
        check("the serve image answers with the model", server.recommend(user_id="new")["source"] == "model")
        check("it compiles no loop", "data loaded" in server.log() and "data saved" not in server.log())


def retrainings(server: Server, after: str) -> list[str]:
    """Wait until each model has had one, and return their results."""

    def results() -> list[str]:
        assert server.process.poll() is None, server.log()
        ends = [model["retraining"] for model in server.ask("GET", "/models")["models"].values()]
        return [end["result"] for end in ends] if all(end and end["time"] > after for end in ends) else []

    return list(eventually(results, patience=900))


def run_all(images: Images, folder: Path) -> None:
    with Redis(folder, *services()["redis"]["command"][1:]) as redis:
        stack = Stack(images, folder, redis)
        run_the_demo(images, stack)
        run_a_log(stack)
    serve_alone(images, stack, folder)


def mount_of(volume: str | dict[str, str]) -> tuple[str, str]:
    """Versions of Compose print a volume in different forms."""
    if isinstance(volume, str):
        return volume.split(":")[1], volume.split(":")[2]
    return volume["target"], "ro" if volume.get("read_only") else "rw"


def visit_again(server: Server) -> None:
    """So that retraining has new events."""
    for user in range(1, 200):
        server.post(str(user), *((item,) for item in server.top(user_id=user, k=2)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--torch", type=Path, help="a CPU wheel of PyTorch for Python 3.11, instead of PyTorch's index")
    parser.add_argument("--gpu", action="store_true", help="also build the GPU images, which download about 5 GB")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        images = Images(Path(scratch))
        try:
            images.make_base()
            print(f"The base takes {images.megabytes('base'):,.0f} MB")
            for target in ("serve", "train", *(("serve-gpu", "train-gpu") if arguments.gpu else ())):
                images.build(target, arguments.torch)
                inspect(images, target)
            run_all(images, Path(scratch))
        finally:
            images.buildah("rm", "--all")
            subprocess.run(["umount", Path(scratch, "storage", "overlay")], capture_output=True)


if __name__ == "__main__":
    main()
