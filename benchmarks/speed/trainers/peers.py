"""How each peer is installed, and the settings that change its speed and not its arithmetic.

`batch_scale` multiplies tfengine's budget of tokens, so that an update holds as many real ones.
Only `bfloat16` changes the arithmetic. It puts a step under PyTorch's autocast.

Tried on two cores, with the Transformer of width 128:

- OpenNMT-tf: bucket widths of 1, 2 and 4, either pool cut to one thread, and keeping the heap.
  None beat a width of 1 with the defaults. Its decoding batch, like tfengine's, is not tuned.
- Sockeye and eole: keeping the heap gains about 40%. Huge pages, fused Adam and flushing denormals
  are within the noise, and stay on.
- Sockeye: PyTorch's label smoothing is a little faster than its own. Of decoding batches from 16
  to 128, the largest is fastest.
- eole: a worker for loading gains nothing, and delays the start. Decoding batches from 32 to 128
  hardly differ. `compile` had not reached a first step after a minute of CPU time.
- Keras: XLA is off, since it would compile each shape of batch.
"""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Peer:
    driver: str
    installs: tuple[str, ...]  # The arguments of each `pip install`; none to use tfengine's own.
    settings: dict[str, Any]
    variables: dict[str, str] = field(default_factory=dict)
    networks: tuple[str, ...] = ("transformer",)
    prepares: bool = False
    decodes: bool = True


_TORCH = "torch==2.13.0"
# glibc otherwise hands each large tensor back to the system, and faults it in again.
_KEEP_THE_HEAP = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**36)}
# TensorFlow allocates on other threads, whose own arenas would not keep it.
_KEEP_ONE_HEAP = _KEEP_THE_HEAP | {"MALLOC_ARENA_MAX": "1"}
_HUGE_PAGES = {"THP_MEM_ALLOC_ENABLE": "1"}

PEERS = {
    "opennmt-tf": Peer(
        "opennmt_tf",
        # The newest TensorFlow that it supports. Its `tensorflow` extra also asks for
        # tensorflow-text, which it does not use here and which sends pip to an older TensorFlow.
        ("OpenNMT-tf==2.32.0 tensorflow==2.13.1",),
        {
            "batch_scale": 1.0,
            "bucket_width": 1,
            "intra_op_threads": 0,
            "inter_op_threads": 0,
            "decoding_batch": 128,
        },
        _KEEP_ONE_HEAP,
        networks=("transformer", "recurrent"),
    ),
    "sockeye": Peer(
        "sockeye",
        # Its own requirements stop at an older PyTorch.
        (f"{_TORCH} numpy packaging pyyaml sacrebleu", "--no-deps sockeye==3.1.34"),
        {
            "batch_scale": 0.95,
            "bucket_width": 1,
            "label_smoothing": "torch",
            "bfloat16": False,
            "fused_adam": True,
            "flush_denormals": True,
            "decoding_batch": 128,
        },
        _KEEP_THE_HEAP | _HUGE_PAGES,
        prepares=True,
    ),
    "eole": Peer(
        "eole",
        (f"{_TORCH} eole==0.6.4 aiohttp",),
        {
            "batch_scale": 1.09,
            "workers": 0,
            "compile": False,
            "bfloat16": False,
            "fused_adam": True,
            "flush_denormals": True,
            "decoding_batch": 128,
        },
        _KEEP_THE_HEAP | _HUGE_PAGES,
    ),
    "keras": Peer(
        "keras_fit", (), {"batch_scale": 1.0, "jit_compile": False}, _KEEP_ONE_HEAP, decodes=False
    ),
}
