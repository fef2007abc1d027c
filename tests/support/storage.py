"""A real S3-compatible server on loopback, with made-up keys."""

from contextlib import ExitStack

import httpx
import s3fs

from support.processes import Process, free_port, program

KEY, SECRET = "made-up-key-id", "made-up-secret-key"


class Minio(Process):
    """Has the bucket `shop`. `client_env` leads a client to it, and to no other place."""

    def __init__(self, folder):
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        self.client_env = {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
            **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), str(folder / "absent")),
        }
        self.files = s3fs.S3FileSystem(
            key=KEY, secret=SECRET, endpoint_url=self.url, use_listings_cache=False, skip_instance_cache=True
        )
        quiet = dict.fromkeys(("MINIO_BROWSER", "MINIO_UPDATE", "MINIO_CALLHOME_ENABLE"), "off")
        command = [program("minio"), "server", folder / "objects", "--address", address, "--certs-dir", folder / "tls"]
        super().__init__(command, folder, {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, **quiet})

    def ready(self):
        return httpx.get(f"{self.url}/minio/health/cluster", trust_env=False).status_code == 200

    def __enter__(self):
        with ExitStack() as on_failure:
            on_failure.push(self.start())
            self.files.mkdir("shop")
            on_failure.pop_all()
        return self

    def put(self, path, key):
        """A file, or a folder's files. Returns the URL."""
        for file in path.iterdir() if path.is_dir() else [path]:
            self.files.put_file(str(file), f"shop/{key}/{file.name}" if path.is_dir() else f"shop/{key}")
        return f"s3://shop/{key}"

    def names(self, key):
        return sorted(name.rpartition("/")[2] for name in self.files.ls(f"shop/{key}"))
