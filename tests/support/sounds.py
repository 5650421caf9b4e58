"""WAV files made byte by byte, and a language in which each letter is a tone."""

import struct

import numpy as np

RATE = 16_000
HERTZ = {"a": 400, "b": 1100, "c": 2500}
_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE


def tones(text, rate=RATE):
    """Each letter swells and fades for 120 ms."""
    times = np.arange(rate * 12 // 100) / rate
    swell = 0.5 * np.sin(np.pi * times / 0.12) ** 2
    return np.concatenate([swell * np.sin(2 * np.pi * HERTZ[each] * times) for each in text])


def chunk(name, content, size=None):
    header = struct.pack("<4sI", name, len(content) if size is None else size)
    return header + content + b"\0" * (len(content) % 2)


def wav(
    samples, rate=RATE, bits=16, floats=False, extensible=False, before=b"", after=b"", size=None
):
    """`samples` is [time] or [time, channels]. `size` replaces the sizes in the header."""
    channels, tag = samples.shape[1] if samples.ndim == 2 else 1, _FLOAT if floats else _PCM
    if floats:
        data = samples.astype(f"<f{bits // 8}").tobytes()
    else:
        levels = np.round(samples.ravel() * 2 ** (bits - 1)).astype("<i4") + 128 * (bits == 8)
        data = levels.astype("<i4").view(np.uint8).reshape(-1, 4)[:, : bits // 8].tobytes()
    block = channels * bits // 8
    form = struct.pack(
        "<HHIIHH", _EXTENSIBLE if extensible else tag, channels, rate, rate * block, block, bits
    )
    if extensible:
        form += struct.pack("<HHII", 22, bits, 0, tag) + bytes.fromhex("00001000800000aa00389b71")
    body = b"WAVE" + chunk(b"fmt ", form) + before + chunk(b"data", data, size) + after
    return chunk(b"RIFF", body, size)


def write_table(folder, texts, rates=(RATE,)):
    """Writes `folder/table.csv`, whose paths start from that folder."""
    (folder / "clips").mkdir(parents=True)
    rows = ["audio,text,first"]
    for number, text in enumerate(texts):
        rate = rates[number % len(rates)]
        (folder / f"clips/{number}.wav").write_bytes(wav(tones(text, rate), rate))
        rows.append(f"clips/{number}.wav,{text},{text[0]}")
    (folder / "table.csv").write_text("\n".join(rows))
    return folder / "table.csv"
