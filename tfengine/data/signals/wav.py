"""Reads WAV files. Each function's `subject` names the record and the file in a message."""

import os
import struct
from typing import BinaryIO

import numpy as np

from tfengine.core.audio import SAMPLE_RATE
from tfengine.core.errors import UsageError
from tfengine.data.readers.binary import optional_library, reporting_damage
from tfengine.data.readers.limits import SAMPLE_RATES, check_signal

_CHUNK_HEADER = struct.Struct("<4sI")
_MOST_CHUNKS = 1000
# A program that writes to a pipe cannot go back to its header, so it declares about 2 or 4 GB.
_UNKNOWN_SIZE = 0x7FFF_0000


def read_wav(file: BinaryIO, subject: str) -> tuple[np.ndarray, int]:
    """Returns the mean of the channels as float32 [samples, 1], and the sample rate."""
    soundfile = optional_library("soundfile", "audio", subject)
    _check_whole(file, subject)
    file.seek(0)
    with reporting_damage(subject):
        try:
            with soundfile.SoundFile(file) as sound:
                check_signal(subject, sound.frames * sound.channels)
                rate = sound.samplerate
                channels = sound.read(sound.frames, "float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise ValueError(error.error_string) from None
    if not SAMPLE_RATES[0] <= rate <= SAMPLE_RATES[1]:
        raise UsageError(
            f"{subject} has a sample rate of {rate:,} Hz, outside the range from "
            f"{SAMPLE_RATES[0]:,} to {SAMPLE_RATES[1]:,}; if it is not sound, save it as .npy"
        )
    return channels.mean(axis=1, keepdims=True), rate


def resampled_length(samples: int, rate: int) -> int:
    return -(-samples * SAMPLE_RATE // rate)


def resampled(samples: np.ndarray, rate: int, subject: str) -> np.ndarray:
    """Brings [samples, 1] to the rate that models take."""
    if rate == SAMPLE_RATE:
        return samples
    result = np.zeros([resampled_length(len(samples), rate), 1], np.float32)
    converted = optional_library("soxr", "audio", subject).resample(samples, rate, SAMPLE_RATE)
    result[: len(converted)] = converted[: len(result)]  # The library rounds the length.
    return result


def _check_whole(file: BinaryIO, subject: str) -> None:
    """The library would read half a file without a word, though its transcript is whole."""
    opening = file.read(12)
    if (opening[:4], opening[8:]) != (b"RIFF", b"WAVE"):
        raise UsageError(
            f"{subject} is not a RIFF WAV file, as it starts with {opening!r}; convert it, with "
            "sox or ffmpeg"
        )
    declared = _size_of_samples(file, subject)
    present = os.fstat(file.fileno()).st_size - file.tell()
    if present < declared < _UNKNOWN_SIZE:
        raise UsageError(
            f"{subject} is cut off: it has {present:,} of the {declared:,} bytes of samples that "
            "its header declares; copy or save it again"
        )
    if present and not declared:
        raise UsageError(
            f"{subject} declares no samples, though {present:,} bytes follow its header; repair "
            "it with `sox --ignore-length OLD.wav NEW.wav`"
        )


def _size_of_samples(file: BinaryIO, subject: str) -> int:
    """Moves to the start of the samples, and returns how many bytes the header declares."""
    for _ in range(_MOST_CHUNKS):
        if len(header := file.read(_CHUNK_HEADER.size)) < _CHUNK_HEADER.size:
            break
        name, size = _CHUNK_HEADER.unpack(header)
        if name == b"data":
            return size
        file.seek(size + size % 2, os.SEEK_CUR)
    raise UsageError(f"{subject} is damaged or cut off before its samples; copy or save it again")
