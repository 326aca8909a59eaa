"""Forecasts kept per window, under a hash of everything that shapes them."""

import contextlib
import io
import os
import re
import uuid
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from pathlib import Path

import numpy as np
import platformdirs
import xxhash

from bfx.kernels import Array

_ENTRY = re.compile(r"[0-9a-f]{32}\.forecast(\.[0-9a-f]{32})?")
_CHECKSUM_BYTES = 16


def _default_folder() -> Path:
    return Path(os.environ.get("BFX_CACHE_DIR") or platformdirs.user_cache_dir("bfx")).expanduser()


@dataclass(frozen=True)
class Cache:
    """Entries appear by an atomic rename, so processes can share a folder without locks."""

    folder: Path = field(default_factory=_default_folder)

    def get(self, key: str) -> dict[str, Array] | None:
        """The entry, or None if it is absent or damaged."""
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, body = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum != _checksum(key, body):
            return None
        with np.load(io.BytesIO(body), allow_pickle=False) as arrays:
            return dict(arrays)

    def put(self, key: str, arrays: dict[str, Array]) -> bool:
        """Whether the entry was kept. A full or read-only cache only costs time."""
        body = io.BytesIO()
        np.savez(body, **arrays)  # type: ignore[arg-type]
        draft = Path(f"{self._path(key)}.{uuid.uuid4().hex}")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(_checksum(key, body.getvalue()) + body.getvalue())
            draft.replace(self._path(key))
        except OSError:
            with contextlib.suppress(OSError):
                draft.unlink()
            return False
        return True

    def entries(self) -> list[Path]:
        """The cache's own files: the folder may hold others."""
        return [path for path in self.folder.glob("*.forecast*") if _ENTRY.fullmatch(path.name)]

    def clear(self) -> int:
        entries = self.entries()
        for path in entries:
            path.unlink(missing_ok=True)
        return len(entries)

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.forecast"


def cache_key(*parts: str) -> str:
    return xxhash.xxh3_128_hexdigest(repr((_engine_digest(), parts)).encode())


def _checksum(key: str, body: bytes) -> bytes:
    return xxhash.xxh3_128_digest(key.encode() + body)


@cache
def _engine_digest() -> str:
    """The code and libraries that turn a window into forecasts."""
    engine = Path(__file__).parent
    files = sorted([*engine.glob("*.py"), *engine.glob("models/*.py"), *engine.glob("networks/*.py")])
    files += [engine.with_name("products.py"), engine.parent.with_name("intrinsics.py")]
    state = xxhash.xxh3_128(b"".join(path.read_bytes() for path in files))
    for library in ("numpy", "numba", "torch", "lightgbm"):
        with contextlib.suppress(metadata.PackageNotFoundError):
            state.update(metadata.version(library).encode())
    return state.hexdigest()
