"""The form in which every model takes audio."""

SAMPLE_RATE = 16_000
SAMPLES_IN_A_FRAME = 160  # A frame starts every 10 ms.
MEL_BANDS = 80


def frames_in(samples: int) -> int:
    return -(-samples // SAMPLES_IN_A_FRAME)
