import gzip
import json
import sys
from pathlib import Path

import pytest

from benchmarks.speed import report
from benchmarks.speed.corpus import prepare_corpus
from benchmarks.speed.environments import Environments
from benchmarks.speed.errors import BenchmarkError
from benchmarks.speed.measurement import Measurement, measure
from benchmarks.speed.processes import run_quietly
from benchmarks.speed.yardstick import Yardstick

SHORT = Yardstick(warmup_steps=2, timed_steps=4)


def write_log(folder: Path, *rows: tuple[int, int, int, int, int]) -> Path:
    keys = ("step", "seconds", "target_tokens", "tokens", "padded_tokens")
    log = folder / "train.jsonl"
    log.write_text("".join(json.dumps(dict(zip(keys, row, strict=True))) + "\n" for row in rows))
    return log


def run_at(tokens_per_second: float, tokens_per_update: float = 2000) -> Measurement:
    return Measurement(1000, tokens_per_second, tokens_per_update, real_share=0.97)


def test_rates_come_from_sums_over_the_timed_steps_alone(tmp_path: Path) -> None:
    log = write_log(
        tmp_path,
        (2, 60, 1, 1, 999),
        (4, 1, 500, 900, 1000),
        (6, 3, 300, 600, 1000),
        (7, 60, 1, 1, 999),
    )
    assert measure(log, SHORT, parameters=5) == Measurement(
        parameters=5, tokens_per_second=200, tokens_per_update=200, real_share=0.75
    )


@pytest.mark.parametrize("steps", [(2, 4), (3, 6)])
def test_a_log_that_misses_either_end_is_refused(tmp_path: Path, steps: tuple[int, int]) -> None:
    log = write_log(tmp_path, *((step, 1, 1, 1, 1) for step in steps))
    with pytest.raises(BenchmarkError, match="lacks step 2 or 6"):
        measure(log, SHORT, parameters=5)


def test_the_summary_is_the_median_of_ratios_within_rounds() -> None:
    ours = [run_at(600), run_at(200), run_at(300)]
    theirs = [run_at(400), run_at(100), run_at(250)]
    assert report.format_summary(ours, {"peer": theirs}).splitlines() == [
        "tfengine / peer: 1.50 (median of 1.50, 2.00, 1.20)",
        "tfengine's real tokens over both sides of a batch: 97.0%",
    ]


def test_unequal_updates_are_pointed_out() -> None:
    summary = report.format_summary([run_at(1, 2200)], {"peer": [run_at(1, 2000)]})
    assert "differ from peer's by +10%" in summary


@pytest.mark.parametrize("subfolder", ["", "tok", "multi30k/tok"])
def test_the_corpus_is_found_under_the_data_folder(tmp_path: Path, subfolder: str) -> None:
    home = tmp_path / "data" / subfolder
    home.mkdir(parents=True)
    (home / "train.en.gz").write_bytes(gzip.compress(b"a dog runs\ntwo dogs\n"))
    (home / "train.de.gz").write_bytes(gzip.compress(b"ein hund rennt\nzwei hunde\n"))
    corpus = prepare_corpus(tmp_path / "data", tmp_path, vocabulary_size=30)
    assert len(corpus.pieces()) == 26
    assert ["".join(line) for line in corpus.encode(corpus.source)] == ["▁a▁dog▁runs", "▁two▁dogs"]


def test_a_folder_without_the_corpus_is_refused(tmp_path: Path) -> None:
    with pytest.raises(BenchmarkError, match=r"no train\.en\.gz in"):
        prepare_corpus(tmp_path, tmp_path, vocabulary_size=30)


def test_trainers_run_with_onednn_and_show_why_they_failed(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "0")
    program = "import os; print(os.environ['TF_ENABLE_ONEDNN_OPTS']); raise SystemExit(3)"
    with pytest.raises(BenchmarkError, match=r"exited with 3:\n1$"):
        run_quietly(sys.executable, "-c", program)


def test_a_folder_in_the_place_of_an_environment_is_left_alone(tmp_path: Path) -> None:
    (tmp_path / "peer").mkdir()
    with pytest.raises(BenchmarkError, match="not a virtual environment"):
        Environments(tmp_path, sys.executable).python("peer")
    assert (tmp_path / "peer").is_dir()
