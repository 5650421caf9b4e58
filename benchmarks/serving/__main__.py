"""python -m benchmarks.serving --model_dir RUN --inputs FILE

Measures tfengine_serve on a copy of a run: what batching gains, whether the answers are those of
tfengine_predict, whether reloads lose requests, and the memory under overload. It needs Linux.
"""

import argparse
import asyncio
import contextlib
import json
import random
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks.serving.clients import Reply, load, metric, send
from benchmarks.serving.comparison import differing
from tfengine.serving.options import ServingOptions

_CLIENTS, _TURNS, _RELOADS, _OVERLOAD = 32, 3, 3, 10
_MEMORY = "process_resident_memory_bytes"
_PATIENCE = 300


class Server:
    def __init__(self, process: subprocess.Popen[bytes], log: Path) -> None:
        self.process = process
        self._log = log

    def port(self) -> int:
        """Waits until the server says where it listens."""
        while "/v1/models" not in (text := self._log.read_text()):
            if self.process.poll() is not None:
                sys.exit(f"tfengine_serve failed:\n{text}")
            time.sleep(0.1)
        return int(text.partition("127.0.0.1:")[2].partition("/")[0])


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serving", description=__doc__)
    parser.add_argument("--model_dir", type=Path, required=True, help="a run with one text input")
    parser.add_argument("--inputs", type=Path, required=True, help="a sentence on each line")
    parser.add_argument("--sentences", type=int, default=400, help="how many of them to use")
    parser.add_argument("--seconds", type=float, default=5, help="the length of one turn")
    parser.add_argument("--max_queue", type=int, default=ServingOptions.max_queue)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--trust_code", action="store_true")
    given = parser.parse_args(arguments)
    if not given.inputs.is_file() or not any(given.model_dir.glob("checkpoints/[0-9]*")):
        parser.error("--model_dir must be a run with a checkpoint, and --inputs a file.")
    lines = [line for line in given.inputs.read_text("utf-8").splitlines() if line.strip()]
    sentences = random.Random(0).sample(lines, min(len(lines), given.sentences))
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))

    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tfengine-serving-")))
        checkpoint = _copy_run(given.model_dir, folder / "run")
        flags = [f"--model_dir={folder / 'run'}", f"--device={given.device}"]
        flags += [f"--set={each}" for each in given.set]
        flags += ["--trust_code"] if given.trust_code else []
        limits = [f"--max_queue={given.max_queue}"]
        limits += [f"--max_connections={(_OVERLOAD + 1) * given.max_queue}"]
        server = stack.enter_context(_serving(folder / "batched.log", flags + limits))
        plain = stack.enter_context(_serving(folder / "plain.log", [*flags, "--max_batch_size=1"]))
        expected = _predicted(flags, sentences)
        sentences, port = [each for each in sentences if each in expected], server.port()
        replies = asyncio.run(_batching(port, plain.port(), sentences, given.seconds))
        plain.process.terminate()
        plain.process.wait()
        replies += asyncio.run(_reloads(port, sentences, checkpoint))
        answered = [each for each in replies if each.status == 200]
        _say(
            f"Answers: {len(answered):,} of {len(replies):,} requests were answered. "
            f"{len(differing(answered, expected))} of {len(expected):,} sentences ever had another "
            "answer than from tfengine_predict."
        )
        asyncio.run(_overload(port, sentences, given.max_queue, given.seconds))
        server.process.terminate()
        _say(f"Exit status after SIGTERM: {server.process.wait()}")


async def _batching(
    batched: int, plain: int, sentences: Sequence[str], seconds: float
) -> list[Reply]:
    """The servers take turns, so that a change in the machine's speed meets both."""
    replies = await send(batched, _CLIENTS, iter(sentences))
    replies += await send(plain, _CLIENTS, iter(sentences[:_CLIENTS]))
    rates: dict[int, list[float]] = {batched: [], plain: []}
    times: dict[int, list[Reply]] = {batched: [], plain: []}
    for turn in range(_TURNS):
        order = random.Random(turn).sample(sentences, len(sentences))
        for port in rates:
            started = time.monotonic()
            async with load(port, _CLIENTS, order) as got:
                await asyncio.sleep(seconds)
            rates[port].append(_count(got, 200) / (time.monotonic() - started))
            times[port] += got
    ratios = sorted(a / b for a, b in zip(*rates.values(), strict=True))
    sizes = [await metric(batched, f"tfengine_batch_size_{each}") for each in ("sum", "count")]
    _say(
        f"Batching, {_CLIENTS} clients: {statistics.median(ratios):.2f} times the throughput "
        f"({ratios[0]:.2f} to {ratios[-1]:.2f} over {_TURNS} turns). That is "
        f"{statistics.median(rates[batched]):,.1f} against {statistics.median(rates[plain]):,.1f} "
        f"sentences a second, a median latency of {_median_ms(times[batched]):,.0f} against "
        f"{_median_ms(times[plain]):,.0f} ms, and {sizes[0] / sizes[1]:.1f} sentences in a batch."
    )
    lone: dict[int, list[Reply]] = {batched: [], plain: []}
    for start in range(0, 30, 10):
        for port in lone:
            lone[port] += await send(port, 1, iter(sentences[start : start + 10]))
    with_, without = map(_median_ms, lone.values())
    _say(f"One client: {with_ / without:.2f} times the latency without batching ({with_:.1f} ms).")
    return replies + [each for got in (*times.values(), *lone.values()) for each in got]


async def _reloads(port: int, sentences: Sequence[str], checkpoint: Path) -> list[Reply]:
    """Touching a checkpoint makes the server load it anew, and the answers stay comparable."""
    started, memory = time.monotonic(), []
    async with load(port, _CLIENTS, sentences) as replies, asyncio.timeout(_PATIENCE):
        for done in range(_RELOADS):
            (checkpoint / "state.json").touch()
            while await metric(port, 'tfengine_reloads_total{result="loaded"}') <= done:
                await asyncio.sleep(0.25)
            await asyncio.sleep(2.5)  # The former version is freed at a later poll.
            memory.append(f"{await metric(port, _MEMORY) / 1e6:,.0f}")
    answered = _count(replies, 200)
    _say(
        f"{_RELOADS} reloads under that load: {len(replies) - answered} of {len(replies):,} "
        f"requests were lost or refused. Meanwhile {answered / (time.monotonic() - started):,.1f} "
        f"sentences a second, and the slowest took {max(r.seconds for r in replies):.2f} s. "
        f"Memory after each: {', '.join(memory)} MB."
    )
    return replies


async def _overload(port: int, sentences: Sequence[str], limit: int, seconds: float) -> None:
    async with load(port, limit, sentences):
        at_limit = await _peak_memory(port, 1.5 * seconds)
    async with load(port, _OVERLOAD * limit, sentences, ramp=1) as replies:
        first, second = [await _peak_memory(port, 1.5 * seconds) for _ in range(2)]
    refused = [each for each in replies if each.status == 503]
    _say(
        f"{_OVERLOAD * limit:,} clients against {limit:,}, which is the queue's limit: "
        f"{first / at_limit:.3f} times the peak memory ({at_limit / 1e6:,.0f} MB) in the first "
        f"half, and {second / at_limit:.3f} times in the second. {_count(replies, 200):,} requests "
        f"were answered, {len(refused):,} got 503 after a median of {_median_ms(refused):,.0f} ms, "
        f"and {len(replies) - len(refused) - _count(replies, 200):,} failed in another way."
    )


async def _peak_memory(port: int, seconds: float) -> float:
    end, peak = time.monotonic() + seconds, 0.0
    while time.monotonic() < end:
        await asyncio.sleep(0.1)
        peak = max(peak, await metric(port, _MEMORY))
    return peak


def _copy_run(run: Path, copy: Path) -> Path:
    """Copies a run with just the checkpoint that would be served, and returns that."""
    steps = [int(each.name) for each in run.glob("checkpoints/[0-9]*") if each.name.isdecimal()]
    best = run / "best.json"
    step = json.loads(best.read_text())["step"] if best.exists() else max(steps)
    left_out = {"checkpoints", "tensorboard", "set_aside", "nonfinite"}
    shutil.copytree(run, copy, ignore=lambda folder, _: left_out if Path(folder) == run else ())
    return shutil.copytree(run / f"checkpoints/{step}", copy / f"checkpoints/{step}")


@contextlib.contextmanager
def _serving(log: Path, flags: Sequence[str]) -> Iterator[Server]:
    command = [sys.executable, "-m", "tfengine.cli.serve", "--port=0", *flags]
    with log.open("w") as file, subprocess.Popen(command, stderr=file) as process:
        try:
            yield Server(process, log)
        finally:
            process.kill()


def _predicted(flags: Sequence[str], sentences: Sequence[str]) -> dict[str, Any]:
    """Gives the answers of tfengine_predict, for the sentences that have one."""
    command = [sys.executable, "-m", "tfengine.cli.predict", *flags]
    command += ["--input_format=text", "--format=jsonl"]
    given = "".join(f"{each}\n" for each in sentences).encode()
    done = subprocess.run(command, input=given, capture_output=True)
    if done.returncode not in (0, 3):
        sys.exit(f"tfengine_predict failed:\n{done.stderr.decode()}")
    answers = zip(sentences, map(json.loads, done.stdout.splitlines()), strict=True)
    return {sentence: answer for sentence, answer in answers if "error" not in answer}


def _count(replies: Sequence[Reply], status: int) -> int:
    return sum(each.status == status for each in replies)


def _median_ms(replies: Sequence[Reply]) -> float:
    return 1000 * statistics.median([each.seconds for each in replies] or [float("nan")])


def _say(line: str) -> None:
    print(line, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
