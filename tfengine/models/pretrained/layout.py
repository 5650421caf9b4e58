"""Every weight of an architecture, with the published tensors that it is made of."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tfengine.models.pretrained.architecture import DECODER, ENCODER, Architecture
from tfengine.models.pretrained.names import NAMES, OUTPUT_TABLE


class Stored(NamedTuple):
    """One weight. Matrices that read the same input lie side by side, and take one product."""

    shapes: dict[str, tuple[int, ...]]  # of its published tensors, in our orientation
    transposed: bool = False
    parts: Mapping[str, int] = {}  # the outputs of each matrix, by its name among LoRA's targets

    @property
    def shape(self) -> tuple[int, ...]:
        shapes = list(self.shapes.values())
        return (*shapes[0][:-1], sum(shape[-1] for shape in shapes))

    def published_shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: s[::-1] if self.transposed else s for name, s in self.shapes.items()}

    def joined(self, tensors: Sequence[np.ndarray]) -> np.ndarray:
        oriented = [each.T if self.transposed else each for each in tensors]
        return oriented[0] if len(oriented) == 1 else np.concatenate(oriented, axis=-1)

    def split(self, value: np.ndarray) -> dict[str, np.ndarray]:
        ends = np.cumsum([shape[-1] for shape in self.shapes.values()])
        parts = (p.T if self.transposed else p for p in np.split(value, ends[:-1], axis=-1))
        return dict(zip(self.shapes, map(np.ascontiguousarray, parts), strict=True))


Layout = dict[str, Stored]  # by a key such as `encoder.0.attention.output.kernel`
_Entries = Iterator[tuple[str, Stored]]


def body_layout(architecture: Architecture) -> Layout:
    names, shape = NAMES[architecture.model_type], (architecture.vocabulary, architecture.width)
    layout = {"table": Stored({f"{names.base}{names.table}.weight": shape})}
    if architecture.decoder and not architecture.tied:
        layout["output_table"] = Stored({OUTPUT_TABLE: shape})
    for side, sizes in {ENCODER: architecture.encoder, DECODER: architecture.decoder}.items():
        if sizes is not None:
            layout |= _stack(architecture, side)
            for layer in range(sizes.layers):
                layout |= _block(architecture, side, layer)
    return layout


def head_layout(architecture: Architecture, head: str, outputs: int) -> Layout:
    names, width = NAMES[architecture.model_type], architecture.width
    layers = {"readout": ("classifier", outputs)}
    if head == "classifier":
        layers = {"pooler": (names.pooler, width), "readout": (names.readout, outputs)}
    layout = {}
    for key, (name, size) in layers.items():
        layout[f"{key}.kernel"] = Stored({f"{name}.weight": (width, size)}, transposed=True)
        layout[f"{key}.bias"] = Stored({f"{name}.bias": (size,)})
    return layout


def _stack(architecture: Architecture, side: str) -> _Entries:
    names, width = NAMES[architecture.model_type], architecture.width
    named = {key: names.base + name.format(side=side) for key, name in names.stack.items()}
    tables = {}
    if architecture.has_position_table:
        tables["positions"] = ((architecture.positions or 0) + architecture.position_offset, width)
    if architecture.token_types:
        tables["token_types"] = (architecture.token_types, width)
    if architecture.relative:
        tables["relative"] = (architecture.relative.buckets, architecture.sizes(side).heads)
    for key, shape in tables.items():
        yield f"{side}.{key}", Stored({f"{named[key]}.weight": shape})
    yield from _norm(architecture, f"{side}.norm", named["norm"])


def _block(architecture: Architecture, side: str, layer: int) -> _Entries:
    names, width, sizes = (
        NAMES[architecture.model_type],
        architecture.width,
        architecture.sizes(side),
    )
    inner, shared = (n * sizes.head_width for n in (sizes.heads, sizes.key_value_heads))
    query, key_value = {"query": inner}, {"key": shared, "value": shared}
    output = {"output": (inner, {"output": width})}
    # By part and projection: the number of inputs, and the outputs of each matrix.
    parts = {"attention": {"query_key_value": (width, query | key_value), **output}}
    if side == DECODER and architecture.encoder:
        parts["cross_attention"] = {
            "query": (width, query),
            "key_value": (width, key_value),
            **output,
        }
    expanding = dict.fromkeys(["gate", "up"] if architecture.gated else ["up"], sizes.feed_forward)
    parts["feed_forward"] = {
        "up": (width, expanding),
        "down": (sizes.feed_forward, {"down": width}),
    }

    def named(name: str) -> str:
        return (names.base + names.block + names.in_block[name]).format(
            side=side, layer=layer, last=len(parts) - 1, gated="_1" if architecture.gated else ""
        )

    for part, projections in parts.items():
        prefix = f"{side}.{layer}.{part}"
        yield from _norm(architecture, f"{prefix}.norm", named(f"{part}.norm"))
        is_feed_forward = part == "feed_forward"
        has_bias = (
            architecture.feed_forward_bias if is_feed_forward else architecture.attention_bias
        )
        for projection, (inputs, matrices) in projections.items():
            outputs: dict[str, int] = {}  # GPT-2 publishes three matrices as one.
            for target, size in matrices.items():
                name = named(f"{part}.{target}")
                outputs[name] = outputs.get(name, 0) + size
            kernels = {f"{name}.weight": (inputs, size) for name, size in outputs.items()}
            yield f"{prefix}.{projection}.kernel", Stored(dict(kernels), names.transposed, matrices)
            if has_bias:
                yield (
                    f"{prefix}.{projection}.bias",
                    Stored({f"{n}.bias": (s,) for n, s in outputs.items()}),
                )


def _norm(architecture: Architecture, key: str, name: str) -> _Entries:
    yield f"{key}.gain", Stored({f"{name}.weight": (architecture.width,)})
    if not architecture.rms_norm:
        yield f"{key}.bias", Stored({f"{name}.bias": (architecture.width,)})
