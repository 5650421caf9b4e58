"""Compares the outputs of a trained Transformer with those of its exports for CTranslate2."""

import argparse
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import sacrebleu

import tfengine
from benchmarks.speed.corpus import read_lines
from benchmarks.speed.errors import BenchmarkError
from tfengine.inference.ctranslate2.translate import Model
from tfengine.runtime.devices import start_tensorflow

_TYPES = {"float32": None, "int8": "int8"}


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.ctranslate2_export", description=__doc__
    )
    parser.add_argument("--model_dir", type=Path, required=True, help="the run")
    parser.add_argument("--source", type=Path, required=True, help="one input on each line")
    parser.add_argument("--references", type=Path, required=True, help="one for each input")
    parser.add_argument(
        "--beam_sizes", type=int, nargs="+", default=[1, 5], help="1 is greedy (default: 1 5)"
    )
    parser.add_argument(
        "--tokenize",
        choices=["13a", "none", "intl", "char", "zh"],
        default="13a",
        help="BLEU's tokenizer; none suits tokenised text (default: %(default)s)",
    )
    given = parser.parse_args(arguments)
    try:
        sources, references = read_lines(given.source), read_lines(given.references)
        if not sources or len(sources) != len(references):
            raise BenchmarkError(
                f"{given.source} has {len(sources):,} lines, and {given.references} has "
                f"{len(references):,}. They need the same number, and at least one."
            )
        start_tensorflow()
        bleu = sacrebleu.BLEU(tokenize=given.tokenize, force=True, references=[references])
        rows = list(_rows(given.model_dir, sources, bleu, given.beam_sizes))
    except (BenchmarkError, tfengine.Error) as error:
        sys.exit(str(error))
    print("| Search | Decoder | Outputs equal to tfengine's | BLEU | Against tfengine's |")
    print("|---|---|---|---|---|", *rows, sep="\n")
    print(f"\n{len(sources):,} sentences. BLEU's signature: {bleu.get_signature()}")


def _rows(
    run: Path, sources: list[str], bleu: sacrebleu.BLEU, beam_sizes: Sequence[int]
) -> Iterator[str]:
    for size in beam_sizes:
        search = "greedy" if size == 1 else f"beam of {size}"
        changes = {"decode.method": "beam", "decode.beam_size": size, "decode.n_best": 1}
        ours = [each["text"] for each in tfengine.predict(run, sources, changes)]
        if None in ours:
            raise BenchmarkError(f"Line {ours.index(None) + 1} has no answer. Remove it.")
        our_score = bleu.corpus_score(ours, None).score
        yield f"| {search} | tfengine | - | {our_score:.2f} | - |"
        for name, quantize in _TYPES.items():
            with tempfile.TemporaryDirectory(prefix="tfengine-benchmark-") as folder:
                tfengine.export(run, folder, changes, format="ctranslate2", quantize=quantize)
                theirs = Model(folder).translate(sources)
            equal = sum(a == b for a, b in zip(ours, theirs, strict=True))
            score = bleu.corpus_score(theirs, None).score
            yield (
                f"| {search} | CTranslate2, {name} | {equal / len(ours):.1%} ({equal:,}) | "
                f"{score:.2f} | {score - our_score:+.2f} |"
            )


if __name__ == "__main__":
    main(sys.argv[1:])
