"""The weights, and one update of them."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfengine.core.batch import Outcome
from tfengine.core.carry import Carrier
from tfengine.core.memory import Splitter
from tfengine.core.seeds import derive_seed
from tfengine.core.tally import Tally
from tfengine.core.variables import WEIGHTS_PREFIX, Network, embedding_layers
from tfengine.data.feeds import Delivery
from tfengine.storage.checkpoints import Checkpoint
from tfengine.storage.records import Record
from tfengine.training.gradients import Gradient, Packing
from tfengine.training.guard import Guard, Verdict
from tfengine.training.optimizers import UpdateRule
from tfengine.training.step import Differentiator, Optimizer
from tfengine.training.tasks import Task

Work = Mapping[str, Sequence[Delivery]]  # the batches of one update, by task

# The name under which the differentiated loss is logged.
OBJECTIVE = "objective"

# For a smaller table, finding the rows takes longer than updating them all.
_LEAST_SPARSE_SIZE = 2**17


class Slope(NamedTuple):
    loss: float
    gradient: Gradient | None  # None when nothing in the batches counts
    reached: frozenset[str]
    tallies: dict[str, Tally]

    def norm(self) -> float:
        return 0.0 if self.gradient is None else self.gradient.norm()


class Update(NamedTuple):
    step: int
    work: Work
    tallies: dict[str, Tally]
    learning_rate: float
    gradient_norm: float  # before clipping
    verdict: Verdict


class Learner:
    def __init__(
        self,
        strategy: tf.distribute.Strategy,
        network: Network,
        tasks: Sequence[Task],
        rule: UpdateRule,
        guard: Guard,
        seed: int,
        gradient_scales: Mapping[str, float],
    ) -> None:
        """`gradient_scales` go by the names of weights, and 0 freezes one."""
        self.step = 0
        self.seed = seed
        self.guard = guard
        self.network = network
        self.tasks = {task.name: task for task in tasks}
        learnt = network.weights(trainable=True)
        self.trainable = {
            name: each for name, each in learnt.items() if gradient_scales.get(name, 1)
        }
        sparse = _large_tables(network) if rule.takes_rows else []
        self.packing = Packing(self.trainable, sparse, gradient_scales)
        self._statistics = list(network.weights(trainable=False).values())
        weights = {id(w): w for model in network.models.values() for w in model.trainable_weights}
        self._constrained = [weight for weight in weights.values() if weight.constraint]
        self.carriers = {task.name: Carrier() for task in tasks}
        self._in_parts = {task.name: Splitter() for task in tasks}
        self.optimizer = Optimizer(strategy, rule, self.packing)
        self.differentiators = {
            task.name: Differentiator(
                strategy, network.models[task.name], task.objective, task.spec, self.packing
            )
            for task in tasks
        }

    def variables(self) -> dict[str, tf.Variable]:
        return self.network.weights() | self.optimizer.variables()

    def state(self) -> Record:
        """What a checkpoint holds beside the variables."""
        return {task: carrier.state() for task, carrier in self.carriers.items()}

    def load(self, state: Record) -> None:
        for task, carrier in self.carriers.items():
            carrier.load(state[task])

    def update(self, work: Work, rate: float) -> Update:
        """Advances the step, whether or not the guard lets the gradient through."""
        self.step += 1
        restore_statistics = self._snapshot_of_statistics()
        slope = self.slope(work, self.step)
        gradient, norm = slope.gradient, slope.norm()
        verdict = self.guard.judge(self.step, slope.loss, norm)
        if not verdict.applies:
            restore_statistics()
        elif gradient is not None:
            clipped = gradient if verdict.scale == 1 else gradient.times(verdict.scale)
            self.optimizer.apply(clipped, rate, slope.reached)
            for weight in self._constrained:
                weight.assign(weight.constraint(weight))
        return Update(self.step, work, slope.tallies, rate, norm, verdict)

    def slope(self, work: Work, step: int) -> Slope:
        """Each task's sums, divided once by its own count and then weighed."""
        loss, gradient, reached, tallies = 0.0, None, frozenset[str](), {}
        for name, deliveries in work.items():
            task, summed, tally = self.tasks[name], None, Tally()
            for position, delivery in enumerate(deliveries):
                tally.counts.update(delivery.corpus.tally(delivery.indices))
                for part, outcomes in self._differentiate(name, delivery, step, position):
                    summed = _plus(summed, part)
                    for outcome in outcomes:
                        tally.add({**outcome.logged, OBJECTIVE: outcome.loss})
            tallies[name] = tally
            total, count = tally.totals.get(OBJECTIVE, (0.0, 0.0))
            if summed is not None and count != 0 and task.weight:
                factor = task.weight / (1 if task.summed else count)
                loss += total * factor
                gradient = _plus(gradient, summed.times(factor))
                reached |= self.differentiators[name].reached
        return Slope(loss, gradient, reached, tallies)

    def reload(self, checkpoint: Checkpoint, with_optimizer: bool) -> None:
        """Goes back to earlier weights, though not to an earlier step."""
        if with_optimizer:
            checkpoint.restore(self.variables())
        else:
            checkpoint.restore(self.network.weights(), WEIGHTS_PREFIX)

    @contextlib.contextmanager
    def keeping_statistics(self) -> Iterator[None]:
        """For a trial step, which must leave moving averages and carried state as they were."""
        restore = self._snapshot_of_statistics()
        try:
            yield
        finally:
            restore()

    def _snapshot_of_statistics(self) -> Callable[[], None]:
        values = [tf.identity(variable) for variable in self._statistics]
        carried = [carrier.vectors for carrier in self.carriers.values()]

        def restore() -> None:
            for variable, before in zip(self._statistics, values, strict=True):
                variable.assign(before)
            for carrier, vectors in zip(self.carriers.values(), carried, strict=True):
                carrier.vectors = vectors

        return restore

    def _differentiate(
        self, task: str, delivery: Delivery, step: int, position: int
    ) -> Iterator[tuple[Gradient, list[Outcome]]]:
        differentiator, carrier = self.differentiators[task], self.carriers[task]

        def differentiate(indices: np.ndarray) -> tuple[Gradient, list[Outcome]]:
            whole = len(indices) == len(delivery.indices)
            part = delivery if whole else Delivery.of(delivery.corpus, indices)
            shares = _shares(part, differentiator.replicas)
            streams = [delivery.corpus.streams(share.indices) for share in shares]
            batches = list(map(carrier.supply, (share.batch for share in shares), streams))
            seed = derive_seed(self.seed, step, task, position, 0 if whole else int(indices[0]))
            gradient, outcomes = differentiator(batches, seed)
            for outcome, each in zip(outcomes[: len(indices)], streams, strict=False):
                carrier.keep(outcome, each)
            return gradient, outcomes

        return self._in_parts[task](differentiate, delivery.indices, delivery.corpus)


def _shares(delivery: Delivery, replicas: int) -> list[Delivery]:
    """With too few examples to go round, a replica gets one that counts for nothing."""
    if replicas == 1:
        return [delivery]
    _, indices, corpus = delivery
    shares = [Delivery.of(corpus, indices[n::replicas]) for n in range(min(replicas, len(indices)))]
    idle = shares[0]._replace(batch=shares[0].batch._replace(mask=0 * shares[0].batch.mask))
    return shares + [idle] * (replicas - len(shares))


def _large_tables(network: Network) -> list[str]:
    layers = [layer for model in network.models.values() for layer in embedding_layers(model)]
    tables = {id(each.embeddings.value) for each in layers if not getattr(each, "is_tied", False)}
    return [
        name
        for name, weight in network.weights().items()
        if id(weight) in tables and weight.shape.num_elements() >= _LEAST_SPARSE_SIZE
    ]


def _plus(total: Gradient | None, addend: Gradient) -> Gradient:
    return addend if total is None else total.plus(addend)
