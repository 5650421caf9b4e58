"""Keras's optimizers, with its arithmetic, in as few fused ops as TensorFlow allows."""

import abc
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

import tensorflow as tf
from pydantic import Field

from tfengine.core.options import (
    Fixed,
    NonNegativeFloat,
    Options,
    PositiveFloat,
    PositiveInt,
    Share,
    needing,
    typed,
)
from tfengine.training.gradients import Rows
from tfengine.training.orthogonal import orthogonalized

Slots = dict[str, tf.Tensor]  # resource handles under the op's own names, the weight's as `var`
Flag: TypeAlias = tf.Tensor | bool

# About the size of an entry in one of Adam's updates, as Liu et al. (2025) measured it.
_MUON_ROOT_MEAN_SQUARE = 0.2


class Part(NamedTuple):
    """One weight's part of an update."""

    slots: Slots
    gradient: tf.Tensor
    count: tf.Tensor  # of its updates, this one included


class UpdateRule(Options, abc.ABC):
    type: Annotated[str, Fixed.ON_RESUME]
    learning_rate: NonNegativeFloat
    clip_norm: NonNegativeFloat | Literal["adaptive"] | None = 1.0
    skip_noisy: bool = False
    weight_decay: NonNegativeFloat | None = None
    weight_decay_on: Literal["matrices", "all"] = "matrices"
    scale_updates: bool = True  # whether `vectors.gradient_scale` scales the rate or the gradient

    @abc.abstractmethod
    def slots(self) -> dict[str, float]:
        """The state kept for each variable, with its first value."""

    @abc.abstractmethod
    def update(self, parts: Sequence[Part], rate: tf.Tensor, ok: Flag) -> None:
        """There is at least one part. `ok` is True, unless the rule `can_idle`."""

    @property
    def can_idle(self) -> bool:
        """Whether it changes nothing when not `ok`, given a gradient and a rate of 0."""
        return False

    def fixed_traits(self) -> dict[str, tuple[Fixed, Any]]:
        has_momentum = self.type == "muon" or bool(getattr(self, "momentum", 0))
        return {"momentum in use": (Fixed.ON_RESUME, has_momentum)}

    def decay_of(self, is_kernel: bool) -> float | None:
        return self.weight_decay

    def kernel_slots(self) -> dict[str, float]:
        """A kernel is any matrix but a table of embeddings."""
        return self.slots()

    def update_kernels(self, parts: Sequence[Part], rate: tf.Tensor, ok: Flag, dtype: str) -> None:
        """Any matrix products may be taken in `dtype`."""
        self.update(parts, rate, ok)

    @property
    def takes_rows(self) -> bool:
        """Whether a zero gradient changes nothing, so that updating only some rows is exact."""
        return False

    def update_rows(self, slots: Slots, rows: Rows, rate: tf.Tensor) -> None:
        raise NotImplementedError


class Adam(UpdateRule):
    type: Literal["adam"] = "adam"
    learning_rate: NonNegativeFloat = 2e-3
    beta_1: Share = 0.9
    beta_2: Share = 0.98
    epsilon: PositiveFloat = 1e-7
    amsgrad: Annotated[bool, Fixed.ON_RESUME] = False

    def slots(self) -> dict[str, float]:
        return {"m": 0.0, "v": 0.0} | ({"vhat": 0.0} if self.amsgrad else {})

    def update(self, parts: Sequence[Part], rate: tf.Tensor, ok: Flag) -> None:
        ops = tf.raw_ops
        apply = ops.ResourceApplyAdamWithAmsgrad if self.amsgrad else ops.ResourceApplyAdam
        # Made once for all weights, which leaves a third of the ops to trace.
        beta1, beta2, epsilon = map(tf.constant, (self.beta_1, self.beta_2, self.epsilon))
        shared = {
            "lr": rate,
            "beta1": _kept(beta1, ok),
            "beta2": _kept(beta2, ok),
            "epsilon": epsilon,
        }
        counts = tf.stack([part.count for part in parts])
        powers = (tf.unstack(beta**counts) for beta in (beta1, beta2))
        for (slots, gradient, _), first, second in zip(parts, *powers, strict=True):
            apply(**slots, **shared, beta1_power=first, beta2_power=second, grad=gradient)

    @property
    def can_idle(self) -> bool:
        return True

    @property
    def skips_unseen_rows(self) -> bool:
        """Whether a row that has never had a gradient stays as it is."""
        return not (self.amsgrad or self.decay_of(is_kernel=False))

    def update_seen_rows(
        self, slots: Slots, seen: tf.Variable, rows: Rows, rate: tf.Tensor, count: tf.Tensor
    ) -> None:
        """Does what `update` would, where `seen` marks the rows that have had a gradient."""
        marks = tf.tensor_scatter_nd_update(
            seen, rows.indices[:, None], tf.ones_like(rows.indices, seen.dtype)
        )
        seen.assign(marks)
        active = tf.cast(tf.where(marks)[:, 0], tf.int32)
        places = tf.searchsorted(active, rows.indices)[:, None]

        def moved(slot: str, beta: float, values: tf.Tensor) -> tf.Tensor:
            where = {"resource": slots[slot], "indices": active}
            kept = beta * tf.raw_ops.ResourceGather(**where, dtype=tf.float32)
            mean = tf.tensor_scatter_nd_add(kept, places, (1 - beta) * values)
            tf.raw_ops.ResourceScatterUpdate(**where, updates=mean)
            return mean

        first = moved("m", self.beta_1, rows.values)
        second = moved("v", self.beta_2, tf.square(rows.values))
        rate *= tf.sqrt(1 - self.beta_2**count) / (1 - self.beta_1**count)
        steps = rate * (first / (tf.sqrt(second) + self.epsilon))
        tf.raw_ops.ResourceScatterSub(resource=slots["var"], indices=active, updates=steps)


class AdamW(Adam):
    type: Literal["adamw"] = "adamw"  # type: ignore[assignment]
    weight_decay: NonNegativeFloat | None = 0.004


class Muon(Adam):
    """Moves each kernel about as far in all the directions of its momentum. Adam moves the rest."""

    type: Literal["muon"] = "muon"  # type: ignore[assignment]
    learning_rate: NonNegativeFloat = 8e-3
    weight_decay: NonNegativeFloat | None = 0.1
    adam_weight_decay: NonNegativeFloat | None = 0.004  # for the weights that Adam moves
    momentum: Share = 0.95
    block_size: PositiveInt | None = 128

    def decay_of(self, is_kernel: bool) -> float | None:
        return self.weight_decay if is_kernel else self.adam_weight_decay

    def kernel_slots(self) -> dict[str, float]:
        return {"accum": 0.0}

    def update_kernels(self, parts: Sequence[Part], rate: tf.Tensor, ok: Flag, dtype: str) -> None:
        ops, ahead, momentum = tf.raw_ops, [], _kept(self.momentum, ok)
        for slots, gradient, _ in parts:
            kept = ops.ReadVariableOp(resource=slots["accum"], dtype=tf.float32) * momentum
            ops.AssignVariableOp(resource=slots["accum"], value=(summed := kept + gradient))
            ahead.append(summed * self.momentum + gradient)  # Nesterov's look ahead.
        directions = orthogonalized(ahead, dtype, self.block_size)
        for part, direction in zip(parts, directions, strict=True):
            scale = _MUON_ROOT_MEAN_SQUARE * max(direction.shape) ** 0.5
            ops.ResourceApplyGradientDescent(
                var=part.slots["var"], alpha=rate * scale, delta=direction
            )


class Sgd(UpdateRule):
    type: Literal["sgd"] = "sgd"
    learning_rate: NonNegativeFloat = 0.1
    momentum: Share = 0.0
    nesterov: bool = False

    def unused(self) -> dict[str, str]:
        return needing("momentum", self.momentum, "nesterov")

    def slots(self) -> dict[str, float]:
        return {"accum": 0.0} if self.momentum else {}

    def update(self, parts: Sequence[Part], rate: tf.Tensor, ok: Flag) -> None:
        for slots, gradient, _ in parts:
            if self.momentum:
                tf.raw_ops.ResourceApplyKerasMomentum(
                    **slots,
                    lr=rate,
                    grad=gradient,
                    momentum=self.momentum,
                    use_nesterov=self.nesterov,
                )
            else:
                tf.raw_ops.ResourceApplyGradientDescent(**slots, alpha=rate, delta=gradient)

    @property
    def takes_rows(self) -> bool:
        return not (self.momentum or self.weight_decay)

    def update_rows(self, slots: Slots, rows: Rows, rate: tf.Tensor) -> None:
        tf.raw_ops.ResourceScatterSub(
            resource=slots["var"], indices=rows.indices, updates=rate * rows.values
        )


class Adagrad(UpdateRule):
    type: Literal["adagrad"] = "adagrad"
    learning_rate: NonNegativeFloat = 0.05
    initial_accumulator_value: NonNegativeFloat = 0.1
    epsilon: PositiveFloat = 1e-7

    def slots(self) -> dict[str, float]:
        # Keras adds epsilon under the root, which comes to the same as starting that much higher.
        return {"accum": self.initial_accumulator_value + self.epsilon}

    def update(self, parts: Sequence[Part], rate: tf.Tensor, ok: Flag) -> None:
        for slots, gradient, _ in parts:
            tf.raw_ops.ResourceApplyAdagrad(**slots, lr=rate, grad=gradient)

    @property
    def can_idle(self) -> bool:
        return True

    @property
    def takes_rows(self) -> bool:
        return not self.weight_decay

    def update_rows(self, slots: Slots, rows: Rows, rate: tf.Tensor) -> None:
        tf.raw_ops.ResourceSparseApplyAdagrad(
            **slots, lr=rate, grad=rows.values, indices=rows.indices
        )


class Adadelta(UpdateRule):
    type: Literal["adadelta"] = "adadelta"
    learning_rate: NonNegativeFloat = 1.0
    rho: Share = 0.95
    epsilon: PositiveFloat = 1e-7

    def slots(self) -> dict[str, float]:
        return {"accum": 0.0, "accum_update": 0.0}

    def update(self, parts: Sequence[Part], rate: tf.Tensor, ok: Flag) -> None:
        for slots, gradient, _ in parts:
            tf.raw_ops.ResourceApplyAdadelta(
                **slots, lr=rate, rho=self.rho, epsilon=self.epsilon, grad=gradient
            )


class RmsProp(UpdateRule):
    type: Literal["rmsprop"] = "rmsprop"
    learning_rate: NonNegativeFloat = 1e-3
    rho: Share = 0.9
    momentum: Share = 0.0
    epsilon: PositiveFloat = 1e-7
    centered: Annotated[bool, Fixed.ON_RESUME] = False

    def slots(self) -> dict[str, float]:
        return {"ms": 0.0, "mom": 0.0} | ({"mg": 0.0} if self.centered else {})

    def update(self, parts: Sequence[Part], rate: tf.Tensor, ok: Flag) -> None:
        for slots, gradient, _ in parts:
            ops = tf.raw_ops
            (ops.ResourceApplyCenteredRMSProp if self.centered else ops.ResourceApplyRMSProp)(
                **slots,
                lr=rate,
                rho=self.rho,
                momentum=self.momentum,
                epsilon=self.epsilon,
                grad=gradient,
            )


def _kept(share: tf.Tensor | float, ok: Flag) -> tf.Tensor | float:
    """The share of a moving average that an update keeps. One that is skipped keeps it all."""
    return share if ok is True else tf.where(ok, share, 1.0)


OptimizerOptions = Annotated[
    Adam | AdamW | Muon | Sgd | Adagrad | Adadelta | RmsProp,
    Field(discriminator="type"),
    typed("adam"),
]
