"""Multi30k, cut into the pieces of the one vocabulary that all trainers share."""

import gzip
from collections.abc import Iterable, Sequence
from pathlib import Path

import sentencepiece

from benchmarks.speed.errors import BenchmarkError
from benchmarks.speed.job import Files

_NAMES = ("train.en.gz", "train.de.gz", "val.en", "val.de")
_SUBFOLDERS = ("", "tok", "multi30k/tok")


def prepare_corpus(data: Path, folder: Path, vocabulary_size: int) -> Files:
    """Finds the files in `data`, learns a BPE model, and writes their pieces into `folder`."""
    home = find_files(data)
    texts = [read_lines(home / name) for name in _NAMES]
    vocabulary = folder / "bpe.model"
    with vocabulary.open("wb") as model:
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(texts[0] + texts[1]),
                model_writer=model,
                model_type="bpe",
                vocab_size=vocabulary_size,
                character_coverage=1.0,
                pad_id=0,
                unk_id=1,
                bos_id=2,
                eos_id=3,
                minloglevel=2,
            )
        except RuntimeError as error:
            raise BenchmarkError(f"Cannot learn a vocabulary from {data}: {error}") from error
    return write_pieces(texts, vocabulary, folder)


def write_pieces(texts: Sequence[list[str]], vocabulary: Path, folder: Path) -> Files:
    """`texts` are the source and target for training, then those for development."""
    model = sentencepiece.SentencePieceProcessor(model_file=str(vocabulary))

    def write(name: str, lines: Iterable[str]) -> str:
        (folder / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return str(folder / name)

    names = ("source.txt", "target.txt", "dev_source.txt", "dev_target.txt")
    source, target, dev_source, dev_target = (
        write(name, map(" ".join, model.encode(text, out_type=str)))
        for name, text in zip(names, texts, strict=True)
    )
    ordinary = (i for i in range(len(model)) if not (model.is_control(i) or model.is_unknown(i)))
    pieces = write("pieces.txt", map(model.id_to_piece, ordinary))
    return Files(source, target, dev_source, dev_target, pieces)


def read_lines(path: Path) -> list[str]:
    try:
        opening = gzip.open if path.suffix == ".gz" else open
        with opening(path, "rt", encoding="utf-8", newline="\n") as file:
            return [line.strip() for line in file]
    except (OSError, EOFError, UnicodeDecodeError) as error:
        raise BenchmarkError(f"Cannot read {path}: {error}") from error


def find_files(data: Path) -> Path:
    homes = [data / subfolder for subfolder in _SUBFOLDERS]
    for home in homes:
        if (home / _NAMES[0]).exists():
            return home
    raise BenchmarkError(f"There is no {_NAMES[0]} in {' or '.join(map(str, homes))}.")
