"""The trainers' turns: each starts, then each trains in every round, and then each decodes."""

import contextlib
from collections.abc import Mapping
from pathlib import Path

from benchmarks.speed import report
from benchmarks.speed.job import Job
from benchmarks.speed.limit import Gauge, Limit
from benchmarks.speed.measurement import Decoding, Measurements, Training
from benchmarks.speed.processes import Process
from benchmarks.speed.trainers import Trainer
from benchmarks.speed.trainers.converted import Converted
from benchmarks.speed.yardstick import Yardstick


class Contest:
    """Prints each figure as it is measured."""

    def __init__(
        self,
        trainers: Mapping[str, Trainer],
        converted: Mapping[str, Converted],
        yardstick: Yardstick,
        folder: Path,
    ) -> None:
        self.results: dict[str, Measurements] = {}
        self.limits: list[Limit] = []  # For each round, over the readings between its turns.
        self._trainers = trainers
        self._converted = converted
        self._yardstick = yardstick
        self._folder = folder
        self._running: dict[str, tuple[Job, Process]] = {}

    def run(self, starts: int) -> None:
        for number in range(1, starts):
            with contextlib.ExitStack() as processes:
                self._start(number, processes)
        with contextlib.ExitStack() as processes:
            self._start(starts, processes)
            self._train()
            if self._yardstick.sentences:
                self._decode(processes)

    def _start(self, number: int, processes: contextlib.ExitStack) -> None:
        for name, trainer in self._trainers.items():
            folder = self._folder / f"{name}-{number}"
            folder.mkdir()
            job = trainer.job(folder)
            process = processes.enter_context(trainer.start(job))
            seconds = process.run_until(job.log, 1).seconds
            self._running[name] = job, process
            result = self.results.setdefault(name, Measurements(*trainer.facts(job), []))
            result.first_step_seconds.append(seconds)
            print(report.format_start(number, name, result), flush=True)

    def _train(self) -> None:
        steps = self._yardstick.warmup_steps
        for job, process in self._running.values():
            process.run_until(job.log, steps)
        with contextlib.closing(Gauge()) as gauge:
            for number in range(1, self._yardstick.rounds + 1):
                steps, readings = steps + self._yardstick.timed_steps, []
                for name, (job, process) in self._running.items():
                    readings.append(gauge.read())
                    training = Training.of(process.run_until(job.log, steps))
                    self.results[name].training.append(training)
                    self.results[name].peak_bytes = process.peak_bytes()
                    print(report.format_training(number, name, training), flush=True)
                self.limits.append(Limit.over([*readings, gauge.read()]))
                print(report.format_limit(number, self.limits[-1]), flush=True)

    def _decode(self, processes: contextlib.ExitStack) -> None:
        decoders = {}
        for name, (job, process) in self._running.items():
            if decoder := self._trainers[name].decoder(job, process):
                processes.enter_context(decoder).run_until(job.decoding_log, 1)  # Its warm-up.
                decoders[name] = job.decoding_log, decoder
        for name, converted in self._converted.items():
            decoder, log = processes.enter_context(converted.start()), converted.job.decoding_log
            decoder.run_until(log, 1)
            self.results[name] = Measurements(*converted.job.read_facts(), [])
            decoders[name] = log, decoder
        for number in range(1, self._yardstick.rounds + 1):
            for name, (log, decoder) in decoders.items():
                decoding = Decoding.of(decoder.run_until(log, 1 + number))
                self.results[name].decoding.append(decoding)
                print(report.format_decoding(number, name, decoding), flush=True)
