"""What this machine's CPU can do."""

import functools
import os
from pathlib import Path


@functools.cache
def has_fast_bfloat16() -> bool:
    """Whether oneDNN has the processor's matrix unit, AMX, for its products."""
    if os.environ.get("TF_ENABLE_ONEDNN_OPTS", "1").lower() in ("0", "false"):
        return False
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA", "DEFAULT")
    if limit.upper() != "DEFAULT" and "AMX" not in limit.upper():
        return False
    description = Path("/proc/cpuinfo")
    return description.exists() and "amx_bf16" in description.read_text().split()
