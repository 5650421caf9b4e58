"""The server's settings. Each is a flag of `tfengine_serve`."""

import re
from dataclasses import dataclass, replace

from tfengine.core.errors import UsageError
from tfengine.core.options import NAME_PATTERN

_DAY = 86400
BODY_BYTES, AUDIO_BODY_BYTES = 1_000_000, 12_000_000  # 30 seconds of samples are 11 MB of JSON.


@dataclass(frozen=True)
class ServingOptions:
    name: str = "default"
    host: str = "127.0.0.1"
    port: int = 8501
    max_batch_size: int = 128
    max_body_bytes: int | None = None
    max_examples: int = 256
    max_length: int = 20_000
    max_queue: int = 256
    max_connections: int = 4096
    client_timeout_secs: float = 30
    drain_secs: float = 25  # Kubernetes kills a pod 30 seconds after SIGTERM.
    poll_secs: float = 1

    def __post_init__(self) -> None:
        if not re.fullmatch(NAME_PATTERN, self.name):
            raise UsageError("--name is part of a URL. Use letters, digits, '_', '-' and '.'.")
        if not self.host:  # as an unset shell variable gives
            raise UsageError("--host is empty. To listen on every network, write 0.0.0.0.")
        if self.port > 65535:
            raise UsageError("--port must be at most 65535.")
        if self.max_body_bytes is not None and self.max_body_bytes < 1:
            raise UsageError("--max_body_bytes must be at least 1.")
        if not self.client_timeout_secs > 0:
            raise UsageError("--client_timeout_secs must be above 0.")
        for name in ("client_timeout_secs", "drain_secs", "poll_secs"):
            if not getattr(self, name) <= _DAY:
                raise UsageError(f"--{name} must be at most {_DAY}, which is one day.")

    @property
    def largest_body(self) -> int:
        return self.max_body_bytes or BODY_BYTES

    def for_audio(self) -> "ServingOptions":
        return replace(self, max_body_bytes=self.max_body_bytes or AUDIO_BODY_BYTES)
