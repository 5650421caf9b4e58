import dataclasses
import gzip
import json
import sys
from pathlib import Path
from typing import Any

import pytest

from benchmarks.curves.curve import Point, course_like, curve_of
from benchmarks.curves.runs import Run
from benchmarks.speed import report
from benchmarks.speed.corpus import prepare_corpus
from benchmarks.speed.drivers.decoding import in_batches
from benchmarks.speed.environments import Environments
from benchmarks.speed.errors import BenchmarkError
from benchmarks.speed.flops import flops_per_target_token
from benchmarks.speed.job import Course, Files, Job, read_pieces
from benchmarks.speed.limit import Limit
from benchmarks.speed.measurement import Measurement, measure
from benchmarks.speed.processes import run_quietly
from benchmarks.speed.yardstick import Yardstick

SHORT = Yardstick(warmup_steps=2, timed_steps=4)
FACTS = {"parameters": 5, "device": "cpu", "first_step_seconds": 9.0, "peak_bytes": 10**9}


def write_log(folder: Path, *rows: tuple[int, int, int, int, int]) -> Path:
    keys = ("step", "seconds", "target_tokens", "tokens", "padded_tokens")
    log = folder / "train.jsonl"
    log.write_text("".join(json.dumps(dict(zip(keys, row, strict=True))) + "\n" for row in rows))
    return log


def run_at(tokens_per_second: float, **changes: Any) -> Measurement:
    return dataclasses.replace(Measurement(tokens_per_second, 2000, 0.97, **FACTS), **changes)


def round_of(ours: Measurement, theirs: Measurement, limit: float = 1000) -> report.Round:
    return report.Round({"tfengine": ours, "peer": theirs}, Limit(limit, "cpu"))


def test_rates_come_from_sums_over_the_timed_steps_alone(tmp_path: Path) -> None:
    log = write_log(
        tmp_path,
        (2, 60, 1, 1, 999),
        (4, 1, 500, 900, 1000),
        (6, 3, 300, 600, 1000),
        (7, 60, 1, 1, 999),
    )
    assert measure(log, SHORT, **FACTS) == Measurement(
        tokens_per_second=200, tokens_per_update=200, real_share=0.75, **FACTS
    )


@pytest.mark.parametrize("steps", [(2, 4), (3, 6)])
def test_a_log_that_misses_either_end_is_refused(tmp_path: Path, steps: tuple[int, int]) -> None:
    log = write_log(tmp_path, *((step, 1, 1, 1, 1) for step in steps))
    with pytest.raises(BenchmarkError, match="lacks step 2 or 6"):
        measure(log, SHORT, **FACTS)


def test_ratios_and_shares_are_taken_within_rounds() -> None:
    rounds = [
        round_of(run_at(600), run_at(400), limit=2000),
        round_of(run_at(200), run_at(100), limit=500),
        round_of(run_at(300), run_at(250), limit=1200),
    ]
    assert report.format_summary(rounds, flops_per_token=2).splitlines()[2:] == [
        "| Real target tokens a second | 300 (200 to 600) | 250 (100 to 400) |",
        "| tfengine's training speed over it | - | 1.50 (1.20 to 2.00) |",
        "| Share of the matrix-product limit | 60% (50% to 80%) | 40% (40% to 42%) |",
        "| Seconds to the first step | 9.0 | 9.0 |",
        "| Peak memory, MB | 1,000 | 1,000 |",
        "| Real target tokens in an update | 2,000 | 2,000 |",
        "| Real share of positions | 97.0% | 97.0% |",
    ]


def test_a_peer_without_a_decoder_gets_no_figure() -> None:
    rounds = [round_of(run_at(1, sentences_per_second=80, output_length=16), run_at(1))]
    summary = report.format_summary(rounds, None)
    assert "| Sentences decoded a second | 80.0 | - |" in summary
    assert "decoding speed" not in summary and "Warning" not in summary


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({"tokens_per_update": 2200}, "per update differ from tfengine's by +10%"),
        ({"output_length": 12}, "differ in length from tfengine's by -25%"),
        ({"device": "gpu"}, "peer ran on the gpu, and tfengine on the cpu"),
    ],
)
def test_unequal_work_is_pointed_out(changes: dict[str, Any], warning: str) -> None:
    rounds = [round_of(run_at(1, output_length=16), run_at(1, **changes))]
    assert warning in report.format_summary(rounds, None)


def test_flops_count_each_product_of_the_model() -> None:
    model = Yardstick(vocabulary_size=50, layers=2, width=4, feed_forward=8)
    encoder = 3 * (4 * 16 + 2 * 32) + 2 * 4 * 3 * 3
    own_past = 2 * 4 * 16 + 2 * 4 * (1 + 2)
    source = 2 * 2 * 16 + 3 * 2 * 16 + 2 * 4 * 2 * 3
    forward = 2 * (encoder + own_past + source + 2 * 2 * 32) + 2 * 4 * 50
    assert flops_per_target_token(model, [(3, 2), (3, 2)]) == 6 * forward / 2


def test_decoding_batches_like_lengths_and_restores_the_order() -> None:
    sources, batches = [list("abc"), list("d"), list("efgh"), list("ij"), list("k")], []

    def translate(batch: list[list[str]]) -> list[list[str]]:
        batches.append(list(map(len, batch)))
        return batch

    assert in_batches(translate, sources, size=2) == sources
    assert batches == [[1, 1], [2, 3], [4]]


@pytest.mark.parametrize("course", [None, Course([0, 9], [1, 0], [9], 1.0)])
def test_a_driver_reads_the_job_that_was_written(tmp_path: Path, course: Course | None) -> None:
    job = Job(SHORT, Files(*"abcde"), str(tmp_path), "prepared", {"workers": 0}, course)
    assert Job.read(str(job.write())) == job


@pytest.mark.parametrize("subfolder", ["", "tok", "multi30k/tok"])
def test_the_corpus_is_found_under_the_data_folder(tmp_path: Path, subfolder: str) -> None:
    home = tmp_path / "data" / subfolder
    home.mkdir(parents=True)
    (home / "train.en.gz").write_bytes(gzip.compress(b"a dog runs\ntwo dogs\n"))
    (home / "train.de.gz").write_bytes(gzip.compress(b"ein hund rennt\nzwei hunde\n"))
    (home / "val.en").write_text("a dog\n")
    (home / "val.de").write_text("ein hund\n")
    files = prepare_corpus(tmp_path / "data", tmp_path, vocabulary_size=30)
    assert len(read_pieces(files.pieces)) == 26
    assert ["".join(line) for line in read_pieces(files.source)] == ["▁a▁dog▁runs", "▁two▁dogs"]
    assert ["".join(line) for line in read_pieces(files.dev_target)] == ["▁ein▁hund"]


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


def test_a_peer_follows_the_runs_schedule_by_the_clock() -> None:
    log = [
        {"step": 10, "seconds": 6, "learning_rate": 0.4},
        {"step": 20, "seconds": 4, "learning_rate": 0.1},
    ]
    curve = curve_of(log, {20: 30.0, 15: 25.0})
    assert curve == [Point(15, 8, 25), Point(20, 10, 30)]
    assert course_like(log, curve, seconds=20, warms_up=True, length_penalty=1) == Course(
        times=[0, 12, 20], learning_rates=[0, 0.4, 0.1], checkpoints=[16, 20], length_penalty=1
    )


@pytest.mark.parametrize(
    ("metric", "message"), [("loss", "no dev BLEU"), ("bleu", "transformer, not recurrent")]
)
def test_a_run_that_no_peer_can_follow_is_refused(
    tmp_path: Path, metric: str, message: str
) -> None:
    write_log(tmp_path, (5, 1, 1, 1, 1))
    (tmp_path / "config.yaml").write_text("model: {type: recurrent}")
    (tmp_path / "scores").mkdir()
    (tmp_path / "scores" / "5.json").write_text(json.dumps({"step": 5, "metrics": {metric: 1}}))
    with pytest.raises(BenchmarkError, match=message):
        Run.read(tmp_path)
