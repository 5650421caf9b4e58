"""Translates with the CTranslate2 model in this folder, as tfengine would.

    pip install ctranslate2 sentencepiece regex
    python translate.py < sources > translations

Each export holds a copy of this file, so it imports nothing of tfengine.
"""

import io
import itertools
import json
import os
import sys
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
import regex
import sentencepiece

Tokens = list[str]

_LINES_AT_ONCE = 10_000
_WORD_OR_MARK = regex.compile(
    r"<unk>|[\p{L}\p{M}\p{N}_]+(?:[-'\u2019]\p{L}[\p{L}\p{M}\p{N}_]*|[.,]\p{N}+)*|\p{P}"
)


class Tokenizer:
    """Cleans and splits text as training did, and joins tokens again."""

    def __init__(self, settings: dict[str, Any], model_file: Path) -> None:
        self._settings = settings
        self._type = settings["type"]
        if self._type == "sentencepiece":
            self._pieces = sentencepiece.SentencePieceProcessor(model_proto=model_file.read_bytes())

    def encode(self, text: str) -> Tokens:
        if text.isspace():
            return []
        text = self._cleaned(text)
        if self._type == "sentencepiece":
            return self._pieces.encode(text, out_type=str)
        aliases = self._settings["aliases"]
        return [aliases.get(x, x) for x in (text.split() if self._type == "words" else text)]

    def decode(self, tokens: Tokens) -> str:
        if self._type != "sentencepiece":
            return (" " if self._type == "words" else "").join(tokens)
        ids = [self._pieces.piece_to_id(token) for token in tokens]
        if not self._settings["adds_space"]:
            return self._pieces.decode(ids)
        # Exactly one leading space goes, whichever piece wrote it. So another piece comes first.
        first = [self._pieces.unk_id()]
        text = self._pieces.decode(first + ids).removeprefix(self._pieces.decode(first))
        return text.removeprefix(" ")

    def _cleaned(self, text: str) -> str:
        normalize = self._settings["normalize"]
        if normalize:
            text = unicodedata.normalize("NFC", text)
        if self._settings["split_punctuation"]:
            text = _WORD_OR_MARK.sub(r" \g<0> ", text)
        if not self._settings["lowercase"]:
            return text
        if normalize:
            return unicodedata.normalize("NFC", text.replace("\0", "\ufffd").lower())
        return text.partition("\0")[0].lower()


class Model:
    """`options` go to `ctranslate2.Translator`, as in `device="cuda"` or `inter_threads=4`."""

    def __init__(
        self, folder: str | os.PathLike[str] | None = None, batch_size: int = 64, **options: Any
    ) -> None:
        home = Path(__file__).parent if folder is None else Path(folder)
        self.settings = json.loads((home / "translate.json").read_text(encoding="utf-8"))
        self.source = Tokenizer(self.settings["source"], home / "source.model")
        self.target = Tokenizer(self.settings["target"], home / "target.model")
        self.translator = ctranslate2.Translator(str(home), **options)
        self._batch_size = batch_size

    def translate(self, texts: Iterable[str], **options: Any) -> list[str]:
        """Returns the best output for each text. `options` go to `translate_batch`."""
        found = self._search(self._sources(texts), options)
        return [self.target.decode(hypotheses[0]) for hypotheses in found]

    def predict(self, texts: Iterable[str], **options: Any) -> list[dict[str, Any]]:
        """Returns each `text` with its `score`, and with several hypotheses `texts` and `scores`.

        Scoring takes another pass. The search's own scores leave out the banned tokens'
        probability, and that of the end marker after an output that reached its limit.
        """
        sources = self._sources(texts)
        found = self._search(sources, options)
        scored = iter(
            self.translator.score_batch(
                [source for source, each in zip(sources, found, strict=True) for _ in each],
                [tokens for hypotheses in found for tokens in hypotheses],
                max_batch_size=self._batch_size,
                max_input_length=0,
            )
        )
        penalty, predictions = (self.settings["search"] | options)["length_penalty"], []
        for source, hypotheses in zip(sources, found, strict=True):
            terms = [next(scored).log_probs for _ in hypotheses]
            scores = [sum(each) / len(each) ** penalty if source else 0.0 for each in terms]
            ranked = sorted(zip(hypotheses, scores, strict=True), key=lambda pair: -pair[1])
            outputs = [self.target.decode(tokens) for tokens, _ in ranked]
            scores = [score for _, score in ranked]
            several = {"texts": outputs, "scores": scores} if len(outputs) > 1 else {}
            predictions.append({"text": outputs[0], "score": scores[0], **several})
        return predictions

    def _sources(self, texts: Iterable[str]) -> list[Tokens]:
        if isinstance(texts, str):
            raise TypeError("`texts` is a list of texts. For a single one, pass [text].")
        most, sources = self.settings["longest_input"], []
        for text in texts:
            tokens = self.source.encode(text)
            if len(tokens) > most and not self.settings["truncate"]:
                raise ValueError(
                    f"The input that starts {text[:40]!r} has {len(tokens):,} tokens, which is "
                    f"over the limit of {most:,}. Split it."
                )
            sources.append(tokens[:most])
        return sources

    def _search(self, sources: list[Tokens], options: dict[str, Any]) -> list[list[Tokens]]:
        """Each source has its own limit on the output, and a call of CTranslate2 has just one."""
        rows_by_limit: dict[int, list[int]] = {}
        for row, source in enumerate(sources):
            rows_by_limit.setdefault(self._output_limit(len(source)), []).append(row)
        pending: dict[int, Any] = {}
        for limit, rows in rows_by_limit.items():
            results = self.translator.translate_batch(
                [sources[row] for row in rows],
                max_batch_size=self._batch_size,
                asynchronous=True,
                **self.settings["search"] | {"max_decoding_length": limit} | options,
            )
            pending.update(zip(rows, results, strict=True))
        return [pending[row].result().hypotheses for row in range(len(sources))]

    def _output_limit(self, length: int) -> int:
        most, ratio = self.settings["longest_output"], self.settings["max_length_ratio"]
        if ratio is None:
            return most
        # In float32, so that it rounds as it does in tfengine's graph.
        return int(min(most, np.float32(ratio) * length + self.settings["spare_tokens"]))


def main() -> None:
    model = Model()
    lines = io.TextIOWrapper(sys.stdin.buffer, encoding="utf-8-sig", newline="\n")
    try:
        while texts := [line.rstrip("\r\n") for line in itertools.islice(lines, _LINES_AT_ONCE)]:
            for output in model.translate(texts):
                sys.stdout.buffer.write(" ".join(output.splitlines()).encode() + b"\n")
    except ValueError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
