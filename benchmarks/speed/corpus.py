"""Multi30k and the one vocabulary that all trainers share."""

import gzip
from dataclasses import dataclass
from pathlib import Path

import sentencepiece

from benchmarks.speed.errors import BenchmarkError

_SOURCE, _TARGET = "train.en.gz", "train.de.gz"
_SUBFOLDERS = ("", "tok", "multi30k/tok")


@dataclass(frozen=True)
class Corpus:
    source: Path
    target: Path
    vocabulary: Path  # A SentencePiece model.

    def pieces(self) -> list[str]:
        """The vocabulary without padding, unknown, start and end."""
        model = self._model()
        return [
            model.id_to_piece(i)
            for i in range(model.get_piece_size())
            if not (model.is_control(i) or model.is_unknown(i))
        ]

    def encode(self, side: Path) -> list[list[str]]:
        """The pieces of each line of `source` or `target`, without an end marker."""
        return self._model().encode(_read_lines(side), out_type=str)

    def _model(self) -> sentencepiece.SentencePieceProcessor:
        return sentencepiece.SentencePieceProcessor(model_file=str(self.vocabulary))


def prepare_corpus(data: Path, folder: Path, vocabulary_size: int) -> Corpus:
    """Finds the training files in `data` and learns their BPE model into `folder`."""
    home = _find_training_files(data)
    corpus = Corpus(home / _SOURCE, home / _TARGET, folder / "bpe.model")
    lines = _read_lines(corpus.source) + _read_lines(corpus.target)
    with corpus.vocabulary.open("wb") as model:
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(lines),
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
    return corpus


def _find_training_files(data: Path) -> Path:
    homes = [data / subfolder for subfolder in _SUBFOLDERS]
    for home in homes:
        if (home / _SOURCE).exists():
            return home
    raise BenchmarkError(
        f"--data must lead to Multi30k's tokenised {_SOURCE} and {_TARGET}. "
        f"There is no {_SOURCE} in {', '.join(map(str, homes))}."
    )


def _read_lines(path: Path) -> list[str]:
    try:
        with gzip.open(path, "rt", encoding="utf-8", newline="\n") as file:
            return [line.strip() for line in file]
    except (OSError, EOFError, UnicodeDecodeError) as error:
        raise BenchmarkError(f"Cannot read {path}: {error}") from error
