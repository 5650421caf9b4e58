"""Speech that espeak-ng reads from text files, and the memory that training on it takes.

python -m benchmarks.speech corpus FOLDER --train train.en.gz --dev val.en --test test.en
python -m benchmarks.speech memory FOLDER
"""

import argparse
import html
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tfengine.data.readers.lines import read_lines

_VOICES = ("en-us", "en-us+f3", "en-us+m3", "en-gb", "en-gb+f2", "en-gb+m2")
_WORDS_A_MINUTE = (150, 190)
_PITCHES = (35, 65)


def sentences_in(path: Path) -> list[str]:
    """Keeps the distinct lines that can be spelt in plain letters, without their punctuation."""
    sentences = []
    for line in read_lines(path, option=None):
        text = re.sub(r" '(?=(s|t|re|ve|ll|d|m)\b)", "'", html.unescape(line).lower())
        text = " ".join(re.findall(r"\w+(?:'\w+)*", text))
        if re.fullmatch(r"[a-z' ]+", text):
            sentences.append(text)
    return list(dict.fromkeys(sentences))


def speak(text: str, path: Path) -> None:
    """The text decides the voice, so the corpus is the same every time."""
    draw = random.Random(text)
    voice = ["-v", draw.choice(_VOICES), "-p", str(draw.randint(*_PITCHES))]
    speed = ["-s", str(draw.randint(*_WORDS_A_MINUTE))]
    subprocess.run(["espeak-ng", *voice, *speed, "-w", str(path), text], check=True)


def write_split(folder: Path, name: str, sentences: list[str]) -> None:
    (folder / name).mkdir(parents=True, exist_ok=True)
    files = [f"{name}/{number}.wav" for number in range(len(sentences))]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(speak, sentences, [folder / file for file in files]))
    rows = [f"{file}\t{text}\n" for file, text in zip(files, sentences, strict=True)]
    (folder / f"{name}.tsv").write_text("audio\ttext\n" + "".join(rows), "utf-8")
    print(f"{name}: {len(sentences):,} sentences")


def make_corpus(arguments: argparse.Namespace) -> None:
    if shutil.which("espeak-ng") is None:
        sys.exit("espeak-ng is not installed.")
    dev, test = sentences_in(arguments.dev), sentences_in(arguments.test)
    held_out = {*dev, *test}
    train = [text for text in sentences_in(arguments.train) if text not in held_out]
    random.Random(0).shuffle(train)
    write_split(arguments.folder, "train", train[: arguments.sentences])
    write_split(arguments.folder, "dev", dev[: arguments.dev_sentences])
    write_split(arguments.folder, "test", test)


def peak_bytes(rows: list[str], scratch: Path) -> int:
    """Trains for one epoch, so that all the audio is read, and scores a twentieth of it."""
    (scratch / "train.tsv").write_text("audio\ttext\n" + "".join(rows), "utf-8")
    config = {
        "model": "ctc",
        "data": {
            "train": {"file": "train.tsv", "features": "audio", "target": "text"},
            "dev": {"fraction": 0.05},
        },
        "train": {"max_epochs": 1},
        "eval": {"every": 1_000_000},
        "cache": {"folder": "cache"},
    }
    (scratch / "config.yaml").write_text(json.dumps(config))
    flags = ["--config", str(scratch / "config.yaml"), "--model_dir", str(scratch / "run")]
    command = [sys.executable, "-m", "tfengine.cli.train", *flags]
    _, status, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ), 0)
    if status:
        sys.exit("Training failed.")
    return usage.ru_maxrss * 1024


def compare_memory(arguments: argparse.Namespace) -> None:
    folder = arguments.folder.resolve()
    lines = (folder / "train.tsv").read_text("utf-8").splitlines()[1:][: arguments.sentences]
    rows, peaks = [f"{folder}/{line}\n" for line in lines], []
    for chosen in (rows[: len(rows) // 10], rows):
        with tempfile.TemporaryDirectory() as scratch:
            peaks.append(peak_bytes(chosen, Path(scratch)))
        audio = sum(Path(row.partition("\t")[0]).stat().st_size for row in chosen)
        print(f"{len(chosen):,} files of {audio / 1e6:,.0f} MB: peak {peaks[-1] / 1e6:,.0f} MB")
    print(f"Ten times the audio takes {peaks[1] / peaks[0]:.2f} times the memory.")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    corpus = commands.add_parser("corpus", help="write train.tsv, dev.tsv, test.tsv and the audio")
    memory = commands.add_parser("memory", help="train on a tenth of a corpus, and on all of it")
    for command, run in ((corpus, make_corpus), (memory, compare_memory)):
        command.add_argument("folder", type=Path)
        command.add_argument("--sentences", type=int, default=8000, help="the most to train on")
        command.set_defaults(run=run)
    for split in ("train", "dev", "test"):
        corpus.add_argument(f"--{split}", type=Path, required=True, help="English, a line each")
    corpus.add_argument("--dev_sentences", type=int, default=300)
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
