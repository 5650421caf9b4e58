import gzip
import json
import os
import signal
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
from benchmarks.speed.measurement import Decoding, Measurements, Training
from benchmarks.speed.processes import Process, Turn, run_quietly
from benchmarks.speed.yardstick import Yardstick


def results_at(
    *speeds: float, update: float = 2000, length: float | None = None, device: str = "cpu"
) -> Measurements:
    training = [Training(speed, update, 0.97) for speed in speeds]
    decoding = [Decoding(speed / 10, length) for speed in speeds if length]
    return Measurements(device, 5, [9.0], 10**9, training, decoding)


def test_rates_come_from_sums_over_a_turn() -> None:
    updates = [
        {"target_tokens": 500, "tokens": 900, "padded_tokens": 1000},
        {"target_tokens": 300, "tokens": 600, "padded_tokens": 1000},
    ]
    assert Training.of(Turn(4, updates)) == Training(200, 400, 0.75)
    assert Decoding.of(Turn(2, [{"sentences": 10, "tokens": 160}])) == Decoding(5, 16)


def test_a_turn_gets_the_new_whole_records_or_the_failure(tmp_path: Path) -> None:
    log = tmp_path / "log"
    with Process("sleep", "60") as process:
        log.write_text("1\n2\n3")
        assert process.run_until(log, 1).records == [1, 2]
        log.write_text("1\n2\n34\n")
        assert process.run_until(log, 3).records == [34]
    with Process("false") as process, pytest.raises(BenchmarkError, match="exited with 1"):
        process.run_until(log, 4)


def test_a_process_that_was_woken_between_its_turns_is_not_timed(tmp_path: Path) -> None:
    log = tmp_path / "log"
    with Process("sh", "-c", 'echo $$ > "$0"; exec sleep 60', log) as process:
        [pid] = process.run_until(log, 1).records
        os.kill(pid, signal.SIGCONT)
        with pytest.raises(BenchmarkError, match="woken out of its turn"):
            process.run_until(log, 1)


def test_ratios_and_shares_are_taken_within_rounds() -> None:
    results = {"tfengine": results_at(600, 200, 300, length=16), "peer": results_at(400, 100, 250)}
    limits = [Limit(rate, rate / 2, "cpu") for rate in (2000, 500, 1200)]
    assert report.format_summary(results, limits, flops_per_token=2).splitlines()[2:] == [
        "| Real target tokens a second | 300 (200 to 600) | 250 (100 to 400) |",
        "| tfengine's training speed over it | - | 1.50 (1.20 to 2.00) |",
        "| Share of the matrix-product limit | 60% (50% to 80%) | 40% (40% to 42%) |",
        "| Share of the products' mean rate | 120% (100% to 160%) | 80% (80% to 83%) |",
        "| Seconds to the first step | 9.0 | 9.0 |",
        "| Peak memory, MB | 1,000 | 1,000 |",
        "| Sentences decoded a second | 30.0 (20.0 to 60.0) | - |",
        "| Mean output length | 16.0 | - |",
        "| Mean real target tokens in an update | 2,000 | 2,000 |",
        "| Real share of positions | 97.0% | 97.0% |",
    ]


def test_the_lead_is_over_whichever_peer_was_fastest_in_a_round() -> None:
    results = {"tfengine": results_at(6, 6), "a": results_at(4, 2), "b": results_at(1, 3)}
    summary = report.format_summary(results, [Limit(1, 1, "cpu")] * 2, None)
    assert "each round's fastest peer: 1.75 (1.50 to 2.00)." in summary


def test_a_peer_that_only_decodes_has_only_those_figures() -> None:
    decoder = Measurements("cpu", 0, [], decoding=[Decoding(120, 16)])
    results = {"tfengine": results_at(600, length=16), "a": results_at(300), "b": decoder}
    lines = report.format_summary(results, [Limit(1, 1, "cpu")], 2).splitlines()
    assert [line for line in lines[2:] if not line.endswith("| - |")] == [
        "| Sentences decoded a second | 60.0 | - | 120.0 |",
        "| tfengine's decoding speed over it | - | - | 0.50 |",
        "| Mean output length | 16.0 | - | 16.0 |",
    ]


def test_a_mean_rate_is_all_the_work_over_all_the_time() -> None:
    assert Limit.over([Limit(5, 2, "cpu"), Limit(9, 6, "cpu")]) == Limit(9, 3, "cpu")


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({"update": 2200}, "per update differ from tfengine's by +10%"),
        ({"length": 12}, "differ in length from tfengine's by -25%"),
        ({"device": "gpu"}, "peer ran on the gpu, and tfengine on the cpu"),
    ],
)
def test_unequal_work_is_pointed_out(changes: dict[str, Any], warning: str) -> None:
    results = {"tfengine": results_at(1, length=16), "peer": results_at(1, **changes)}
    assert warning in report.format_summary(results, [Limit(1, 1, "cpu")], None)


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
    job = Job(Yardstick(), Files(*"abcde"), str(tmp_path), "prepared", {"workers": 0}, course)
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


def test_a_peer_is_scored_at_the_runs_times() -> None:
    log = [{"step": 10, "seconds": 6}, {"step": 20, "seconds": 4}]
    curve = curve_of(log, {20: 30.0, 15: 25.0})
    assert curve == [Point(15, 8, 25), Point(20, 10, 30)]
    assert course_like(curve, seconds=20, peak_rate=0.4, length_penalty=1) == Course(
        times=[0, 2, 20], learning_rates=[0, 0.4, 0], checkpoints=[16, 20], length_penalty=1
    )


@pytest.mark.parametrize(
    ("metric", "message"), [("loss", "no dev BLEU"), ("bleu", "transformer, not recurrent")]
)
def test_a_run_that_no_peer_can_follow_is_refused(
    tmp_path: Path, metric: str, message: str
) -> None:
    (tmp_path / "train.jsonl").write_text('{"step": 5, "seconds": 1}')
    (tmp_path / "config.yaml").write_text("model: {type: recurrent}")
    (tmp_path / "scores").mkdir()
    (tmp_path / "scores" / "5.json").write_text(json.dumps({"step": 5, "metrics": {metric: 1}}))
    with pytest.raises(BenchmarkError, match=message):
        Run.read(tmp_path).check_a_peer_can_follow()
