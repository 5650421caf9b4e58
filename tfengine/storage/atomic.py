"""Writes that a crash leaves either undone or done."""

import contextlib
import errno
import itertools
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from tfengine.core.errors import RunError

_TEMPORARY_SUFFIX = ".incomplete"


@contextlib.contextmanager
def explaining_failure(path: Path) -> Iterator[None]:
    """Turns the system's refusal to write into a message with the way out."""
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        fix = "Free some space" if full else "Fix that"
        raise RunError(
            f"Could not write {path}: {error.strerror or error}. What was saved before is "
            f"intact. {fix}, then run the same command again."
        ) from error


def write_file(path: Path, content: bytes) -> None:
    with staged(path) as staging:
        staging.write_bytes(content)


@contextlib.contextmanager
def staged_directory(path: Path) -> Iterator[Path]:
    """Yields a hidden folder to fill, which becomes `path` if the block ends well."""
    with staged(path) as staging:
        staging.mkdir(exist_ok=True)
        yield staging


def move(source: Path, destination: Path) -> None:
    with explaining_failure(destination):
        make_directory(destination.parent)
        source.replace(destination)
        _sync(destination.parent)
        _sync(source.parent)


def remove(path: Path) -> None:
    """Renames first, so that no reader sees half a folder."""
    if path.exists():
        doomed = _temporary_name(path)
        move(path, doomed)
        _discard(doomed)


def make_directory(path: Path) -> None:
    if not path.is_dir():
        make_directory(path.parent)
        path.mkdir(exist_ok=True)
        _sync(path.parent)


def next_numbered(folder: Path) -> Path:
    """The first of `folder/1`, `folder/2` and so on that does not exist."""
    return next(path for n in itertools.count(1) if not (path := folder / str(n)).exists())


def clear_leftovers(folder: Path) -> None:
    """Deletes what a killed writer left. Only the folder's one writer may call this."""
    for path in folder.glob(f".*{_TEMPORARY_SUFFIX}"):
        _discard(path)


@contextlib.contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yields a hidden name to write to, which becomes `path` if the block ends well.

    If `path` exists, nobody may read what is written who could not read what it replaces.
    """
    staging = _temporary_name(path)
    try:
        with explaining_failure(path):
            make_directory(path.parent)
            with _permissions_kept(path, staging):
                yield staging
            for written in [*staging.rglob("*"), staging]:
                _sync(written)
            staging.replace(path)
            _sync(path.parent)
    finally:
        _discard(staging)


@contextlib.contextmanager
def _permissions_kept(path: Path, staging: Path) -> Iterator[None]:
    if not path.exists():
        yield
        return
    former = path.stat()
    mode, needed = stat.S_IMODE(former.st_mode), 0o700 if path.is_dir() else 0o600
    # Private from the start, since whoever opens it now could read on after a chmod.
    (staging.mkdir if path.is_dir() else staging.touch)(needed)
    with contextlib.suppress(OSError):
        os.chown(staging, -1, former.st_gid)
        os.chown(staging, former.st_uid, -1)  # Only root may.
    with contextlib.suppress(OSError):  # Some file systems have no modes.
        if staging.stat().st_gid == former.st_gid:
            shutil.copystat(path, staging)  # with any access control list
        else:
            mode &= ~stat.S_IRWXG
        staging.chmod(mode | needed)
    yield
    with contextlib.suppress(OSError):
        staging.chmod(mode)


def _temporary_name(path: Path) -> Path:
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}{_TEMPORARY_SUFFIX}")


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _discard(path: Path) -> None:
    with contextlib.suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
