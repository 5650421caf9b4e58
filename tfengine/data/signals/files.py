"""A `.npy` or `.wav` file that a cell names. It is checked once, and read for each batch."""

import hashlib
import stat
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tfengine.core.errors import RunError, UsageError
from tfengine.data.signals.npy import read_npy
from tfengine.data.signals.wav import read_wav, resampled, resampled_length

AUDIO_SUFFIX = ".wav"
SUFFIXES = (".npy", AUDIO_SUFFIX)


@dataclass(frozen=True, slots=True)
class SignalFile:
    """Stands in a cell for the array [steps, width] that its file holds."""

    path: str
    stamp: str  # as `stamp_of` gave it before the file was checked
    steps: int  # for audio, samples at the rate that models take
    width: int
    digest: str  # of the numbers

    @classmethod
    def checked(cls, path: str, place: str) -> "SignalFile":
        """Reads the whole file, so that a fault shows before training. `place` is its record."""
        stamp = stamp_of(path, place)
        values, rate = _decoded(path, f"{place}: {path}")
        if not np.isfinite(values).all():
            raise UsageError(
                f"{place}: {path} has a number that is NaN, infinite or too large for float32; "
                "correct it, or remove the example"
            )
        steps = resampled_length(len(values), rate) if rate else len(values)
        return cls(path, stamp, steps, values.shape[1], _digest(values, rate))

    @property
    def is_audio(self) -> bool:
        return _is_audio(self.path)

    def read(self) -> np.ndarray:
        """Returns float32 [steps, width]."""
        try:
            values, rate = _decoded(self.path, self.path)
            is_untouched = stamp_of(self.path, self.path) == self.stamp
        except UsageError as error:
            raise RunError(f"A file has changed while it was in use. {error}") from None
        if not is_untouched and _digest(values, rate) != self.digest:
            raise RunError(f"{self.path} has changed while it was in use. Restore it.")
        return resampled(values, rate, self.path) if rate else values

    def tobytes(self) -> bytes:
        """As for an array, this is what a fingerprint hashes."""
        return self.digest.encode()

    def __len__(self) -> int:
        return self.steps

    def __str__(self) -> str:
        return self.path


def stamp_of(path: str, place: str) -> str:
    """Gives what changes when a file is written or replaced, even if its old time is put back."""
    try:
        status = Path(path).stat()
    except (OSError, ValueError) as error:
        raise UsageError(
            f"{place}: could not read {path}: {getattr(error, 'strerror', error)}. A relative "
            "path starts from the folder of the file that names it."
        ) from None
    if not stat.S_ISREG(status.st_mode):
        raise UsageError(f"{place}: {path} is a folder, a pipe or a device; name a file")
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _is_audio(path: str) -> bool:
    return path.lower().endswith(AUDIO_SUFFIX)


def _decoded(path: str, subject: str) -> tuple[np.ndarray, int | None]:
    """Returns the numbers as they are stored, and for audio their sample rate."""
    try:
        with Path(path).open("rb") as file:
            if not file.peek(1):
                raise UsageError(f"{subject} is empty; copy or save it again")
            return read_wav(file, subject) if _is_audio(path) else (read_npy(file, subject), None)
    except OSError as error:
        raise UsageError(f"{subject} could not be read: {error.strerror}") from None


def _digest(values: np.ndarray, rate: int | None) -> str:
    digest = hashlib.sha256(f"{values.shape} {rate}".encode())
    digest.update(values.data)
    return digest.hexdigest()[:32]
