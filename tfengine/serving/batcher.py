"""Gathers waiting requests into one call of the model, which sorts them into batches by length."""

import asyncio
import collections
import contextlib
import re
import time
from concurrent.futures import Executor
from dataclasses import dataclass

from tfengine.core.console import log
from tfengine.core.errors import Error, RunError, UsageError
from tfengine.serving.metrics import Metrics
from tfengine.serving.rest import PredictRequest
from tfengine.serving.servable import Example, Model, Prediction

# How long the clients of one batch get to join the next, as a share of its time and at most.
_WAIT_SHARE, _LONGEST_WAIT = 0.2, 0.05
_PLACE = re.compile(r"^inputs:(\d+)")  # how a model's message names an input, counting from 1

_Outcome = list[Prediction] | Error


@dataclass(frozen=True, eq=False)
class _Waiting:
    model: Model
    request: PredictRequest
    outcome: asyncio.Future[_Outcome]


class RequestBatcher:
    """Lives in the event loop. Only the model runs in the executor, one call at a time."""

    def __init__(self, max_batch_size: int, executor: Executor, metrics: Metrics) -> None:
        self._max_batch_size = max_batch_size
        self._executor = executor
        self._metrics = metrics
        self._waiting = collections.deque[_Waiting]()
        self._arrival = asyncio.Event()
        self.largest_batch: list[Example] = []  # of those that were answered

    async def answer(self, model: Model, request: PredictRequest) -> _Outcome:
        """Waits for the predictions, or for why there are none. Cancelling leaves the queue."""
        waiting = _Waiting(model, request, asyncio.get_running_loop().create_future())
        self._waiting.append(waiting)
        self._arrival.set()
        try:
            return await waiting.outcome
        except asyncio.CancelledError:
            with contextlib.suppress(ValueError):  # It is running already.
                self._waiting.remove(waiting)
            raise

    async def run(self) -> None:
        while True:
            await self._until_waiting(1)
            started = time.monotonic()
            answered = await self._answer_batch()
            # Clients that were just answered often ask again at once. Without this pause they
            # would split into groups that take turns. A lone client never waits for another.
            pause = min(_WAIT_SHARE * (time.monotonic() - started), _LONGEST_WAIT)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._until_waiting(answered + len(self._waiting))

    async def _until_waiting(self, requests: int) -> None:
        """Returns when so many requests wait, or a full batch does."""
        while len(self._waiting) < requests and self._examples_waiting() < self._max_batch_size:
            self._arrival.clear()
            await self._arrival.wait()

    def _examples_waiting(self) -> int:
        return sum(len(each.request.examples) for each in self._waiting)

    async def _answer_batch(self) -> int:
        """Answers the oldest requests that fit together, and returns their number."""
        batch = [self._waiting.popleft()]
        model, size = batch[0].model, len(batch[0].request.examples)
        while self._waiting and self._waiting[0].model is model:
            more = len(self._waiting[0].request.examples)
            if size + more > self._max_batch_size:
                break
            size += more
            batch.append(self._waiting.popleft())
        self._metrics.batch_size.observe(size)
        outcomes = await asyncio.get_running_loop().run_in_executor(
            self._executor, _outcomes, model, [each.request for each in batch]
        )
        for waiting, outcome in zip(batch, outcomes, strict=True):
            if not waiting.outcome.cancelled():
                waiting.outcome.set_result(outcome)
        if size > len(self.largest_batch) and not any(isinstance(o, Error) for o in outcomes):
            self.largest_batch = [each for waiting in batch for each in waiting.request.examples]
        return len(batch)


def _outcomes(model: Model, requests: list[PredictRequest]) -> list[_Outcome]:
    """Answers requests together. If that raises, halving finds the ones at fault."""
    try:
        predictions = iter(model.predict([each for r in requests for each in r.examples]))
        return [_checked(r, [next(predictions) for _ in r.examples]) for r in requests]
    except Exception as error:
        if len(requests) == 1:
            return [_failure(requests[0], error)]
    half = len(requests) // 2
    return _outcomes(model, requests[:half]) + _outcomes(model, requests[half:])


def _checked(request: PredictRequest, predictions: list[Prediction]) -> _Outcome:
    for index, prediction in enumerate(predictions):
        if "error" in prediction:
            reason = _PLACE.sub("", prediction["error"]).removeprefix(": ")
            return UsageError(f"{request.key}[{index}]: {reason}")
    return predictions


def _failure(request: PredictRequest, error: Exception) -> Error:
    """Makes a new error, since the old one's traceback would keep the model in memory."""
    if isinstance(error, UsageError):
        return UsageError(_PLACE.sub(lambda at: f"{request.key}[{int(at[1]) - 1}]", str(error)))
    log.error(f"The model failed on a request. {type(error).__name__}: {error}")
    return RunError("The model failed on this request. The server's log says why.")
