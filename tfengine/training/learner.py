"""The weights, and one update of them."""

import contextlib
import functools
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import tensorflow as tf

from tfengine.core.batch import Total
from tfengine.core.tally import MetricSums
from tfengine.core.variables import WEIGHTS_PREFIX, Network
from tfengine.data.batching.loader import Delivery
from tfengine.runtime.process_group import ProcessGroup
from tfengine.storage.checkpoints import Checkpoint
from tfengine.storage.records import Record
from tfengine.training.gradients import Gradient, Packing
from tfengine.training.guard import Guard, Verdict
from tfengine.training.loss_scale import LossScale
from tfengine.training.optimizers import UpdateRule
from tfengine.training.options import TrainOptions
from tfengine.training.sharing import Sharer
from tfengine.training.specs import TaskSpec
from tfengine.training.step import Differentiator, Optimizer

Work = Mapping[str, Sequence[Delivery]]  # the batches of one update, by task
Logged = dict[str, list[Mapping[str, Total]]]  # by task, then for each share of its batches

# The name under which the differentiated loss is logged.
OBJECTIVE = "objective"
# The order to take over the chief's variables.
COPY = "copy"

# For a smaller table, finding the rows takes longer than updating them all.
_LEAST_SPARSE_SIZE = 2**17


class Sum(NamedTuple):
    """One task's part of an update, over all workers. The host has read none of it."""

    gradient: Gradient  # times the loss scale
    loss: Total


class Slope(NamedTuple):
    loss: float
    norm: float
    gradient: Gradient | None  # None when nothing in the batches counts
    reached: frozenset[str]
    tallies: dict[str, MetricSums]


class Update(NamedTuple):
    step: int
    work: Work
    tallies: dict[str, MetricSums]
    learning_rate: float
    gradient_norm: float  # before clipping
    verdict: Verdict
    time: float  # when it was made, by `time.monotonic`
    state_met: Record | None = None  # the learner's, if the update was skipped


class Learner:
    def __init__(
        self,
        strategy: tf.distribute.Strategy,
        network: Network,
        tasks: Sequence[TaskSpec],
        rule: UpdateRule,
        options: TrainOptions,
        seed: int,
        gradient_scales: Mapping[str, float],
        lanes: int = 1,
    ) -> None:
        """`gradient_scales` go by the names of weights, and 0 freezes one."""
        self.step = 0
        self.seed = seed
        self._lanes = lanes  # A replay needs the same, to draw the same noise.
        self.group = group = ProcessGroup(strategy)
        self.guard = Guard(rule, options.max_nonfinite)
        self.loss_scale = LossScale(options.precision == "float16")
        self.network = network
        self.tasks = {task.name: task for task in tasks}
        learnt = network.weights(trainable=True)
        self.trainable = {
            name: each for name, each in learnt.items() if gradient_scales.get(name, 1)
        }
        # Neither an all-reduce nor XLA takes a number of rows that depends on the data.
        takes_rows = rule.takes_rows and group.size == 1 and not options.xla
        sparse = _large_tables(network) if takes_rows else []
        # Most rules divide a gradient by its own size, which would undo a scale on it.
        on_rates, on_gradients = (
            (gradient_scales, None) if rule.scale_updates else (None, gradient_scales)
        )
        self.packing = packing = Packing(self.trainable, sparse, on_gradients)
        self._statistics = list(network.weights(trainable=False).values())
        weights = {id(w): w for model in network.models.values() for w in model.trainable_weights}
        constrained = [weight for weight in weights.values() if weight.constraint]
        self.optimizer = Optimizer(
            strategy,
            rule,
            packing,
            constrained,
            network.tables(),
            network.biases_and_gains(),
            on_rates,
        )
        self.differentiators = {
            name: Differentiator(
                strategy,
                network.models[name],
                task.objective,
                task.spec,
                packing,
                options.xla,
                task.is_lean,
            )
            for name, task in self.tasks.items()
        }
        self._sharers = {n: Sharer(group, each, lanes) for n, each in self.differentiators.items()}

    def variables(self) -> dict[str, tf.Variable]:
        return self.network.weights() | self.optimizer.variables()

    def state(self) -> Record:
        """What a checkpoint holds beside the variables."""
        carried = {task: sharer.carried_state.state() for task, sharer in self._sharers.items()}
        return {"carry": carried, "loss_scale": self.loss_scale.state(), "lanes": self._lanes}

    def load(self, state: Record) -> None:
        self.loss_scale.load(state["loss_scale"])
        for task, sharer in self._sharers.items():
            sharer.carried_state.load(state["carry"][task])

    def update(self, work: Work, rate: float) -> Update:
        """Advances the step, whether or not the guard lets the gradient through."""
        self.step += 1
        restore_statistics = self.snapshot_of_statistics()
        slope = self.slope(work, self.step)
        for _ in self.loss_scale.lowering(self.step) if _has_overflowed(slope) else ():
            restore_statistics()
            if not _has_overflowed(slope := self.slope(work, self.step)):
                break
        verdict = self.guard.judge(self.step, slope.loss, slope.norm)
        state_met = None
        if not verdict.applies:
            state_met = self._skip(restore_statistics)
        elif (gradient := slope.gradient) is not None:
            clipped = gradient if verdict.scale == 1 else gradient.times(verdict.scale)
            self.optimizer.apply(clipped, rate, slope.reached)
        made = time.monotonic()
        return Update(self.step, work, slope.tallies, rate, slope.norm, verdict, made, state_met)

    def _skip(self, restore_statistics: Callable[[], None]) -> Record:
        """Puts moving averages back, and returns the state that the update met.

        Carried state goes forward all the same, since the text does.
        """
        carried = [
            (sharer.carried_state, sharer.carried_state.vectors)
            for sharer in self._sharers.values()
        ]
        restore_statistics()
        state = self.state()
        for carried_state, vectors in carried:
            carried_state.vectors = vectors
            carried_state.restart_broken()
        return state

    def slope(self, work: Work, step: int) -> Slope:
        sums, logged = self.sums(work, step)
        tallies = self.tallies(work, logged)
        sums = {name: each for name, each in sums.items() if float(each.loss.count) != 0}
        if not sums:
            return Slope(0.0, 0.0, None, frozenset(), tallies)
        loss, gradient, reached = self.weighed(sums, step)
        return Slope(float(loss), float(gradient.norm()), gradient, reached, tallies)

    def sums(self, work: Work, step: int) -> tuple[dict[str, Sum], Logged]:
        """For each task that has batches and a weight."""
        sums: dict[str, Sum] = {}
        logged: Logged = {name: [] for name in work}
        for name, deliveries in work.items():
            summed = None
            for position, delivery in enumerate(deliveries):
                seed, scale = (self.seed, step, name, position), self.loss_scale.at(step)
                for gradient, outputs in self._sharers[name](delivery, seed, scale):
                    summed = gradient if summed is None else summed.plus(gradient)
                    logged[name] += [{**each.logged, OBJECTIVE: each.loss} for each in outputs]
            if summed is not None and self.tasks[name].weight:
                losses = zip(*(each[OBJECTIVE] for each in logged[name]), strict=True)
                loss = Total(*(functools.reduce(tf.add, terms) for terms in losses))
                sums[name] = self.group.sum(Sum(summed, loss))
        return sums, logged

    def weighed(
        self, sums: Mapping[str, Sum], step: int
    ) -> tuple[tf.Tensor, Gradient, frozenset[str]]:
        """Divides each task's sums once by its own count, weighs them, and adds them up."""
        losses, gradients = [], []
        for name, (gradient, (total, count)) in sums.items():
            task = self.tasks[name]
            factor = task.weight / (1 if task.summed else count)
            losses.append(total * factor)
            gradients.append(gradient.times(factor / self.loss_scale.at(step)))
        reached = frozenset[str]().union(*(self.differentiators[name].reached for name in sums))
        return functools.reduce(tf.add, losses), functools.reduce(Gradient.plus, gradients), reached

    def tallies(self, work: Work, logged: Logged) -> dict[str, MetricSums]:
        """Reads the figures from the device, and joins those of all workers."""
        mine = {n: [_as_floats(totals) for totals in shares] for n, shares in logged.items()}
        everyones, tallies = self.group.exchange(mine), {}
        for name, deliveries in work.items():
            tallies[name] = tally = counted(deliveries)
            for totals in (totals for worker in everyones for totals in worker[name]):
                tally.add(totals)
        return tallies

    def reload(self, checkpoint: Checkpoint, with_optimizer: bool) -> None:
        """Goes back to earlier weights, though not to an earlier step."""
        if with_optimizer:
            checkpoint.restore(self.variables())
        else:
            checkpoint.restore(self.network.weights(), WEIGHTS_PREFIX)
        self.copy_from_chief()

    def reset_optimizer(self) -> None:
        self.optimizer.reset()
        self.copy_from_chief()

    def copy_from_chief(self) -> None:
        if self.group.size > 1:
            self.group.order(COPY)
            variables = self.variables().values()
            values = self.group.chiefs([tf.convert_to_tensor(each) for each in variables])
            for variable, value in zip(variables, values, strict=True):
                variable.assign(value)

    @contextlib.contextmanager
    def keeping_statistics(self) -> Iterator[None]:
        """For a trial step, which must leave moving averages and carried state as they were."""
        restore = self.snapshot_of_statistics()
        try:
            yield
        finally:
            restore()

    def snapshot_of_statistics(self) -> Callable[[], None]:
        """Returns the function that restores them."""
        values = [tf.identity(variable) for variable in self._statistics]
        carried = [
            (sharer.carried_state, sharer.carried_state.vectors)
            for sharer in self._sharers.values()
        ]

        def restore() -> None:
            for variable, before in zip(self._statistics, values, strict=True):
                variable.assign(before)
            for carried_state, vectors in carried:
                carried_state.vectors = vectors

        return restore


def counted(deliveries: Sequence[Delivery]) -> MetricSums:
    """What some batches hold, which the host knows without asking the device."""
    tally = MetricSums()
    for _, indices, corpus in deliveries:
        tally.counts.update(corpus.tally(indices))
    return tally


def _as_floats(totals: Mapping[str, Total]) -> dict[str, tuple[float, float]]:
    return {name: (float(total), float(count)) for name, (total, count) in totals.items()}


def _has_overflowed(slope: Slope) -> bool:
    return math.isfinite(slope.loss) and not math.isfinite(slope.norm)


def _large_tables(network: Network) -> list[str]:
    layers = network.embedding_layers()
    tables = {id(each.embeddings.value) for each in layers if not getattr(each, "is_tied", False)}
    return [
        name
        for name, weight in network.weights().items()
        if id(weight) in tables and weight.shape.num_elements() >= _LEAST_SPARSE_SIZE
    ]
