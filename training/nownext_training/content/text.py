"""From texts to vectors, by a sentence-transformers model and through a cache on disk."""

import hashlib
import os
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from nownext_core.bundle.manifest import TextModel
from nownext_core.errors import NownextError
from nownext_core.util.arrays import Floats
from nownext_core.util.progress import counted, progress_bar, say, working

_PROBE = "Green tea in a tin, 250 g"
_NO_LIMIT = 2**31  # Models without one say None, or infinity.
_TEXTS_AT_ONCE = 256
_CACHE = "embeddings-1.db"  # Another layout takes another name.
_SCHEMA = """
    CREATE TABLE IF NOT EXISTS models (number INTEGER PRIMARY KEY, description TEXT);
    CREATE TABLE IF NOT EXISTS vectors (model INTEGER, text_hash BLOB, vector BLOB, PRIMARY KEY (model, text_hash));
"""


class Embedder:
    """A text model, with a cache of the vectors that it has made."""

    def __init__(self, name: str, device: str = "cpu", expected: TextModel | None = None) -> None:
        if name.startswith((".", "/", "~")) and not Path(name).is_dir():
            raise NownextError(f"There is no folder {name}. Give --text-model the text model's folder, or its name.")
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # Read at import.
        with working("Loading the text model"):
            from sentence_transformers import SentenceTransformer
        try:
            self._network = SentenceTransformer(name, device=device)
            (probe,) = self._encode([_PROBE])
        except Exception as error:  # The hub's, the disk's and the libraries' share no narrower base class.
            cause = next(iter(str(error).strip().splitlines()), type(error).__name__)
            raise NownextError(
                f"The text model {name} did not load: {cause.rstrip('.')}. "
                "Give --text-model a sentence-transformers model's name, or its folder."
            ) from None
        self.model = TextModel(
            name=str(Path(name).resolve()) if Path(name).is_dir() else name,
            dimensions=len(probe),
            max_tokens=min(self._network.max_seq_length or _NO_LIMIT, _NO_LIMIT),
            probe=probe[:32].tolist(),
        )
        if expected and not expected.is_same(self.model):
            raise NownextError(
                f"The text model {name} gives other vectors than {expected.name} gave when the codes were made. "
                "Give --text-model that same model."
            )

    def embed(self, texts: Sequence[str]) -> Floats:
        path = _cache_folder() / _CACHE
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(path, timeout=60)) as cache:
                cache.executescript(_SCHEMA)
                vectors = self._through(cache, list(dict.fromkeys(texts)))
        except (sqlite3.Error, OSError) as error:
            raise NownextError(
                f"The cache {path} cannot be used: {error}. Remove it, or set NOWNEXT_CACHE to another folder."
            ) from None
        return np.stack([vectors[text] for text in texts])

    def _through(self, cache: sqlite3.Connection, texts: list[str]) -> dict[str, Floats]:
        model, vectors = self._number_in(cache), {}
        for text in texts:
            query = "SELECT vector FROM vectors WHERE model = ? AND text_hash = ?"
            if row := cache.execute(query, (model, _hash(text))).fetchone():
                vectors[text] = np.frombuffer(row[0], dtype=np.float32)
        missing = sorted((text for text in texts if text not in vectors), key=len)  # Like lengths need little padding.
        say(f"Embedding {counted(len(missing), 'text')} with {self.model.name}; the cache has {len(vectors):,} more.")
        with progress_bar() as bar:
            task = bar.add_task("Embedding", total=len(missing))
            for start in range(0, len(missing), _TEXTS_AT_ONCE):
                part = missing[start : start + _TEXTS_AT_ONCE]
                vectors.update(zip(part, self._encode(part), strict=True))
                with cache:  # A command that is killed keeps its work.
                    rows = [(model, _hash(text), vectors[text].tobytes()) for text in part]
                    cache.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?, ?)", rows)
                bar.advance(task, len(part))
        return vectors

    def _number_in(self, cache: sqlite3.Connection) -> int | None:
        for number, description in cache.execute("SELECT number, description FROM models").fetchall():
            if TextModel.model_validate_json(description).is_same(self.model):
                return int(number)
        with cache:
            return cache.execute("INSERT INTO models VALUES (NULL, ?)", (self.model.model_dump_json(),)).lastrowid

    def _encode(self, texts: list[str]) -> Floats:
        return np.asarray(self._network.encode(texts, show_progress_bar=False), dtype=np.float32)


def _cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "nownext")
    return Path(os.environ.get("NOWNEXT_CACHE") or default).expanduser()


def _hash(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
