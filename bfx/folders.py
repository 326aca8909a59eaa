"""Output folders that appear whole or not at all, and never replace anything but an earlier run."""

import hashlib
import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, cast

import xxhash

from bfx.errors import BfxError

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
PARTS = "parts"
_PART = re.compile(r"\d{6}(-[0-9a-f]{16})?\.parquet")  # The first point, and a checksum
_DRAFT = re.compile(r"\..+\.partial-[0-9a-f]{8}")
# Left by file browsers and file systems. Like hidden files, they are neither in the way nor removed.
_LITTER = ("Thumbs.db", "desktop.ini", "lost+found", "System Volume Information", "$RECYCLE.BIN")


def fresh_name(label: str) -> Path:
    return Path("runs") / f"{datetime.now():%Y%m%d-%H%M%S}-{label}-{uuid.uuid4().hex[:4]}"


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
        version, _, _ = manifest["format_version"], manifest["kind"], manifest["versions"]["bfx"]
    except (OSError, ValueError, KeyError, TypeError):
        raise BfxError(f"{folder} is not a bfx run: it has no readable {MANIFEST}.") from None
    if not isinstance(version, int) or version > FORMAT_VERSION:
        raise BfxError(f"{folder} has format version {version}, from a newer bfx. Upgrade to open it.")
    return dict(manifest)


def write_manifest(folder: Path, manifest: dict[str, Any], files: list[str] | None = None) -> None:
    """The manifest lists the run's own files, which are all that --overwrite may ever remove.

    It comes last, since it also holds the checksums of the tables.
    """
    files = sorted({*(files or [path.name for path in folder.iterdir()]), MANIFEST})
    tables = [folder / name for name in files if name.endswith(".parquet")]
    checksums = {table.name: checksum(table) for table in tables if table.is_file()}
    content = {**manifest, "format_version": FORMAT_VERSION, "files": files, "checksums": checksums}
    with replacing(folder / MANIFEST) as draft:
        draft.write_text(json.dumps(content, indent=2, ensure_ascii=False), encoding="utf-8")


def checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return str(hashlib.file_digest(stream, cast(Any, xxhash.xxh3_64)).hexdigest())


def part_files(folder: Path) -> list[Path]:
    """The batches of an unfinished sweep."""
    return sorted(path for path in (folder / PARTS).glob("*.parquet") if _PART.fullmatch(path.name))


def remove_drafts(folder: Path) -> None:
    """What a killed process left. Only for one that has the folder to itself."""
    for path in folder.glob(".*.partial-*"):
        if _DRAFT.fullmatch(path.name) and path.is_file():
            path.unlink()


def require_free(folder: Path, overwrite: bool) -> None:
    """Raise unless a run may be written at `folder`, and can be."""
    with _writing(folder):
        if folder.exists():
            _replaceable(folder, overwrite)
    require_writable(folder)


def require_writable(path: Path) -> None:
    """Try it out, since permissions do not tell of a read-only disk or a name that is too long."""
    with _writing(path):
        target = Path(os.path.realpath(path))
        nearest = next(place for place in (target, *target.parents) if os.path.lexists(place))
        if nearest == target and target.is_file():
            nearest = target.parent
        if not nearest.is_dir():
            raise BfxError(f"Cannot write {path}: {nearest} is not a folder.")
        with tempfile.TemporaryDirectory(prefix=".bfx-", dir=nearest) as trial:
            (trial / target.relative_to(nearest)).mkdir(parents=True, exist_ok=True)


@contextmanager
def whole_folder(folder: Path, overwrite: bool = False) -> Iterator[Path]:
    """A hidden folder to write into, whose files appear at `folder` once the block has finished."""
    require_free(folder, overwrite)
    target = folder.resolve()
    # A folder that exists stays: it may be a mount point, or have its own permissions and hidden files.
    draft = _hidden(target if target.exists() else target.parent)
    try:
        with _writing(folder):
            draft.mkdir(parents=True)
            yield draft
            if target.exists():
                _exchange(target, _replaceable(folder, overwrite), draft)  # Another run may have come first.
            else:
                draft.rename(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _replaceable(folder: Path, overwrite: bool) -> list[Path]:
    """The files of an earlier run, its manifest first. Raises if anything else is in the way."""
    if not folder.is_dir():
        raise BfxError(f"{folder} is a file. Choose another --out.")
    if Path.cwd().is_relative_to(folder.resolve()):
        raise BfxError(f"{folder} is or holds the working directory. Give --out a folder of its own.")
    if not (present := _visible(folder)):
        return []
    if not overwrite:
        raise BfxError(f"{folder} already exists. Choose another --out, or pass --overwrite.")
    listed = {*read_manifest(folder).get("files", ()), "report.html"}
    own = {path for path in present if path.name in listed and path.is_file()}
    if PARTS in listed and (folder / PARTS).is_dir():
        present = (present - {folder / PARTS}) | _visible(folder / PARTS)
        own |= set(part_files(folder))
    if foreign := present - own:
        raise BfxError(
            f"{folder} holds {min(foreign).relative_to(folder)}, which bfx did not write. "
            "Move it, or choose another --out."
        )
    return sorted(own, key=lambda path: path.name != MANIFEST)


def _visible(folder: Path) -> set[Path]:
    return {path for path in folder.iterdir() if not path.name.startswith(".") and path.name not in _LITTER}


def _exchange(folder: Path, old: list[Path], draft: Path) -> None:
    """The old manifest goes first and the new one comes last, so that half a run never opens."""
    new = sorted(draft.iterdir(), key=lambda path: path.name == MANIFEST)
    previous = _hidden(folder)
    previous.mkdir()
    moves = [(path, previous / path.name) for path in old] + [(path, folder / path.name) for path in new]
    with ExitStack() as undo:
        undo.callback(previous.rmdir)
        for origin, destination in moves:
            origin.rename(destination)
            undo.callback(destination.rename, origin)
        undo.pop_all()
    shutil.rmtree(previous, ignore_errors=True)
    with suppress(OSError):
        (folder / PARTS).rmdir()


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """The same for one file."""
    draft = _hidden(file.parent)
    try:
        with _writing(file):
            yield draft
            draft.replace(file)
    finally:
        if draft.exists():
            draft.unlink()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BfxError(f"Could not write {path}: {error.strerror or error}.") from None


def _hidden(folder: Path) -> Path:
    return folder / f".bfx.partial-{uuid.uuid4().hex[:8]}"
