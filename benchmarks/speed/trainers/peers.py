"""How each peer is installed, and the settings that change its speed and not its arithmetic.

`batch_scale` multiplies tfengine's budget of tokens, so that an update holds as many real ones.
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
            "decoding_batch": 64,
        },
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
            "fused_adam": True,
            "flush_denormals": True,
            "decoding_batch": 64,
        },
        _KEEP_THE_HEAP,
        prepares=True,
    ),
    "eole": Peer(
        "eole",
        (f"{_TORCH} eole==0.6.4 aiohttp",),
        {
            "batch_scale": 1.15,
            "workers": 0,
            "compile": False,
            "fused_adam": True,
            "flush_denormals": True,
            "decoding_batch": 64,
        },
        _KEEP_THE_HEAP,
    ),
    "keras": Peer("keras_fit", (), {"batch_scale": 1.0, "jit_compile": False}, decodes=False),
}
