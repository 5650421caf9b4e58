import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tfengine.data.signals.log_mel import log_mel


def plain_log_mel(samples):
    """One frame and one band at a time, in float64."""

    def mel(hertz):
        return 1127 * np.log1p(hertz / 700)

    edges, bins = np.linspace(mel(20), mel(7600), 82), mel(np.fft.rfftfreq(512, 1 / 16000))
    filters = [np.interp(bins, edges[band : band + 3], [0, 1, 0]) for band in range(80)]
    padded, window = np.pad(samples, [0, 400]), np.hanning(401)[:400]
    spectra = [np.fft.rfft(padded[n : n + 400] * window, 512) for n in range(0, len(samples), 160)]
    bands = np.array([[each @ np.abs(frame) ** 2 for each in filters] for frame in spectra])
    return np.log10(np.maximum(bands / bands.max(), 1e-8)) / 2 + 2


@settings(max_examples=25)
@given(st.lists(st.integers(2, 900), min_size=1, max_size=3), st.integers(-20, 30))
def test_frames_are_plain_log_mels_whatever_the_volume_and_the_padding(lengths, exponent):
    noise = np.random.default_rng(sum(lengths)).normal(size=[len(lengths), max(lengths) + 7])
    real = np.arange(noise.shape[1]) < np.array(lengths)[:, None]
    frames, mask = map(np.asarray, log_mel((noise * 10.0**exponent).astype(np.float32), real))
    for row, length in enumerate(lengths):
        expected = plain_log_mel(noise[row, :length])
        np.testing.assert_allclose(frames[row, mask[row]], expected, atol=2e-3)
    assert not frames[~mask].any()


def test_silence_is_finite():
    frames, _ = log_mel(np.zeros([1, 200], np.float32), np.ones([1, 200], bool))
    np.testing.assert_allclose(frames, np.full([1, 2, 80], -2), atol=1e-5)
