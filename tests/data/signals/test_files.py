"""Files as people save them give the same numbers, or an error that names the cause."""

import contextlib
import io
import os
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.sounds import chunk, tones, wav
from tfengine import RunError, UsageError
from tfengine.data.cache.store import CacheOptions, store_for
from tfengine.data.corpus import Corpus
from tfengine.data.examples import Examples
from tfengine.data.fields import FeatureField, LabelField
from tfengine.data.options import DataOptions
from tfengine.data.schema import Schema
from tfengine.data.signals.audio_field import AudioField
from tfengine.data.signals.files import SignalFile
from tfengine.data.splits import Splits
from tfengine.data.tokenizers.labels import Labels

CLEAN = tones("abc")
FRAMES = np.arange(12.0).reshape(4, 3)


def npy(array, save=np.save):
    save(content := io.BytesIO(), array)
    return content.getvalue()


def npy_header(shape):
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(content := io.BytesIO(), header)
    return content.getvalue()


def checked(path, content):
    path.write_bytes(content)
    return SignalFile.checked(str(path), "table.csv:7")


WAVS = {
    "16 bits": wav(CLEAN),
    "8 bits": wav(CLEAN, bits=8),
    "24 bits": wav(CLEAN, bits=24),
    "32 bits": wav(CLEAN, bits=32),
    "floats": wav(CLEAN, bits=32, floats=True),
    "doubles": wav(CLEAN, bits=64, floats=True),
    "extensible": wav(CLEAN, bits=24, extensible=True),
    "extensible floats": wav(CLEAN, bits=32, floats=True, extensible=True),
    "stereo": wav(np.stack([1.5 * CLEAN, 0.5 * CLEAN], 1)),
    "chunks": wav(CLEAN, before=chunk(b"JUNK", b"odd"), after=chunk(b"id3 ", b"x" * 99)),
    "piped by sox": wav(CLEAN, size=0x7FFFF000),
    "piped by ffmpeg": wav(CLEAN, size=0xFFFFFFFF),
    **{f"{rate} Hz": wav(tones("abc", rate), rate) for rate in (8000, 22050, 44100, 48000)},
}


@pytest.mark.parametrize("name", WAVS)
def test_any_ordinary_wav_gives_the_same_samples(tmp_path, name):
    file = checked(tmp_path / "a.WAV", WAVS[name])
    assert len(file) == len(CLEAN)
    np.testing.assert_allclose(file.read()[:, 0], CLEAN, atol=4e-3 if name == "8 bits" else 1e-4)


@pytest.mark.parametrize("array", [FRAMES, FRAMES.astype(">i2"), np.asfortranarray(FRAMES, "f2")])
def test_any_array_of_numbers_is_read(tmp_path, array):
    assert checked(tmp_path / "a.npy", npy(array)).read().tolist() == FRAMES.tolist()


FAULTS = {
    "is empty": ("a.wav", b""),
    "is not a RIFF WAV file": ("a.wav", b"ID3\x04" + bytes(99)),
    "is cut off: it has 956 of": ("a.wav", wav(CLEAN)[:1000]),
    "cut off before its samples": ("a.wav", wav(CLEAN)[:30]),
    "declares no samples": ("a.wav", wav(CLEAN, size=0)),
    "is damaged": ("a.wav", wav(CLEAN).replace(b"fmt ", b"fnt ")),
    "sample rate of 1 Hz": ("a.wav", wav(CLEAN, rate=1)),
    "NaN, infinite": ("a.wav", wav(CLEAN * np.nan, bits=32, floats=True)),
    "too large for float32": ("a.npy", npy(FRAMES * 1e300)),
    "is not a .npy file": ("a.npy", npy(FRAMES, np.savez)),
    "holds the type <U1": ("a.npy", npy(np.array(["a"]))),
    "holds the type complex": ("a.npy", npy(FRAMES * 1j)),
    "has the shape .1, 4, 3.": ("a.npy", npy(FRAMES[None])),
    "damaged or cut off": ("a.npy", npy(FRAMES)[:-8]),
    "over the limit": ("a.npy", npy_header((10**9, 80))),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_faulty_file_is_named_with_its_record(tmp_path, cause):
    name, content = FAULTS[cause]
    with pytest.raises(UsageError, match=f"^table.csv:7: .*{name}.*{cause}"):
        checked(tmp_path / name, content)


def test_too_long_a_recording_is_refused(tmp_path):
    (path := tmp_path / "a.wav").write_bytes(wav(CLEAN, size=0xFFFFFFFF))
    os.truncate(path, 10**9)
    with pytest.raises(UsageError, match="over the limit of 50,000,000"):
        SignalFile.checked(str(path), "")


def test_only_a_regular_file_is_opened(tmp_path):
    os.mkfifo(tmp_path / "pipe.wav")
    for name, cause in {"pipe.wav": "a pipe", "no.wav": "No such file", "\0.wav": "null"}.items():
        with pytest.raises(UsageError, match=f"^table.csv:7: .*{cause}"):
            SignalFile.checked(f"{tmp_path}/{name}", "table.csv:7")


def test_nothing_is_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    with pytest.raises(UsageError, match="holds the type object"):
        checked(tmp_path / "a.npy", npy(np.array([Trap()])))
    assert not (tmp_path / "sprung").exists()


@given(
    st.sampled_from([("a.wav", wav(CLEAN[:50])), ("a.npy", npy(FRAMES))]),
    st.dictionaries(st.integers(0, 80), st.integers(0, 255), min_size=1, max_size=3),
)
def test_a_damaged_header_is_refused_or_read_in_the_declared_shape(tmp_path_factory, case, changes):
    content = bytes(changes.get(place, byte) for place, byte in enumerate(case[1]))
    with contextlib.suppress(UsageError):
        file = checked(tmp_path_factory.getbasetemp() / case[0], content)
        assert file.read().shape == (file.steps, file.width)


def test_a_missing_library_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "soundfile", None)
    with pytest.raises(UsageError, match=r"needs the package soundfile.*extra `audio`"):
        checked(tmp_path / "a.wav", wav(CLEAN))


def test_a_file_may_be_touched_but_not_changed_while_in_use(tmp_path):
    file = checked(path := tmp_path / "a.npy", npy(FRAMES))
    os.utime(path, (0, 0))
    assert file.read().tolist() == FRAMES.tolist()
    path.write_bytes(npy(-FRAMES))
    with pytest.raises(RunError, match=r"a\.npy has changed"):
        file.read()


def test_the_cache_spares_the_reading_until_a_file_changes(tmp_path, monkeypatch):
    (path := tmp_path / "a.npy").write_bytes(npy(FRAMES))
    (tmp_path / "b.npy").write_bytes(npy(FRAMES))
    (tmp_path / "list").write_text("a.npy\n" + f"b.npy{' ' * 999}\n" * 40)
    options = DataOptions(train={"features": str(tmp_path / "list")})
    store = store_for(CacheOptions(folder=tmp_path / "cache"))

    def fingerprint():
        return Splits(options, ["features"], "data", 0, store=store).train.fingerprint

    first, status = fingerprint(), path.stat()
    with monkeypatch.context() as patch:
        patch.delattr(SignalFile, "checked")
        assert fingerprint() == first
    path.write_bytes(npy(-FRAMES))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert fingerprint() != first
    path.write_bytes(npy(FRAMES.astype(np.float32)))
    assert fingerprint() == first


def corpus_of(cells, field):
    examples = Examples.of(enumerate([each] for each in cells), {"features": "table.csv"})
    return Corpus.encode(examples, Schema({"features": field}, "label", LabelField(Labels([]))))


@given(st.lists(st.integers(0, 9), min_size=1, max_size=5), st.none() | st.integers(1, 5))
def test_files_give_the_batches_that_their_numbers_would(tmp_path_factory, lengths, cut_at):
    arrays = [np.random.default_rng(n).normal(size=[n, 2]).astype("f4") for n in lengths]
    paths = [str(tmp_path_factory.getbasetemp() / f"{n}.npy") for n in lengths]
    for path, array in zip(paths, arrays, strict=True):
        np.save(path, array)
    rows = np.arange(len(lengths))
    found, expected = (
        corpus_of(cells, FeatureField(2, cut_at)).select(rows[::-1]).inputs(rows)
        for cells in (paths, arrays)
    )
    np.testing.assert_equal(found, expected)


@pytest.mark.parametrize(
    ("name", "field", "cause"),
    [
        ("a.wav", FeatureField(1), "is audio, and this model takes frames"),
        ("a.npy", FeatureField(4), r"has the shape \[4, 3\], where the first"),
        ("a.npy", AudioField(), "this model takes audio"),
        ("a.mp3", AudioField(), r"the path of a \.npy or \.wav file"),
    ],
)
def test_a_file_of_another_kind_than_the_models_is_refused(tmp_path, name, field, cause):
    (tmp_path / name).write_bytes(wav(CLEAN) if name == "a.wav" else npy(FRAMES))
    with pytest.raises(UsageError, match=f"^table.csv:0: .*{cause}"):
        corpus_of([str(tmp_path / name)], field)
