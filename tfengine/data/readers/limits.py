"""The limits on what a file may hold, which keep a damaged or hostile one from filling memory."""

from tfengine.core.errors import UsageError

MAX_LINE_CHARACTERS = 5_000_000
MAX_RECORD_BYTES = 5_000_000
MAX_JSON_CHARACTERS = 200_000_000
MAX_PART_BYTES = 2_000_000_000  # of a part that is unpacked at once, such as a row group
MAX_SIGNAL_NUMBERS = 50_000_000  # in a .npy or .wav file
SAMPLE_RATES = (4_000, 384_000)  # the lowest and the highest

# Text shrinks about five times. Small files may shrink any amount, as repeated rows do.
MAX_COMPRESSION = 200
FREELY_UNPACKED_PART = 100_000_000
FREELY_UNPACKED_FILE = 1_000_000_000


def check_record(place: str, size: int) -> None:
    if size > MAX_RECORD_BYTES:
        raise UsageError(
            f"{place}: this record has {size:,} bytes, over the limit of {MAX_RECORD_BYTES:,}; "
            "put one example in each record, or copy the file again if it is damaged"
        )


def check_signal(subject: str, numbers: int) -> None:
    if numbers > MAX_SIGNAL_NUMBERS:
        raise UsageError(
            f"{subject} holds {numbers:,} numbers, over the limit of {MAX_SIGNAL_NUMBERS:,}; put "
            "one example in each file"
        )


def check_part(place: str, part: str, unpacked: int, stored: int, fix: str) -> None:
    """Refuses a part of a file by the size that it declares, before it is unpacked."""
    _check_compression(place, part, unpacked, stored, FREELY_UNPACKED_PART)
    if unpacked > MAX_PART_BYTES:
        raise UsageError(
            f"{place}: {part} unpacks to {unpacked:,} bytes, over the limit of "
            f"{MAX_PART_BYTES:,}; {fix}"
        )


def check_file(place: str, unpacked: int, stored: int) -> None:
    """Refuses a file by what it has unpacked to so far."""
    _check_compression(place, "the file", unpacked, stored, FREELY_UNPACKED_FILE)


def _check_compression(place: str, what: str, unpacked: int, stored: int, free: int) -> None:
    if unpacked > max(free, MAX_COMPRESSION * stored):
        raise UsageError(
            f"{place}: {what} unpacks from {stored:,} bytes to {unpacked:,} or more, over the "
            f"limit of {MAX_COMPRESSION} times its size; if the data is sound, save it as JSON "
            "Lines or CSV"
        )
