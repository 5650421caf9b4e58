"""HTTP clients that are light enough to share a few cores with the server."""

import asyncio
import contextlib
import itertools
import json
import re
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import NamedTuple

_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)
_PATIENCE = 60
_LOST = 0  # the status of a request that got no answer


class Reply(NamedTuple):
    sentence: str
    status: int
    body: bytes
    seconds: float


class Connection:
    """Stays open between requests, and opens again after a failure."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def ask(self, line: str, body: bytes = b"") -> tuple[int, bytes]:
        head = f"{line} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        try:
            async with asyncio.timeout(_PATIENCE):
                self._streams = self._streams or await asyncio.open_connection(
                    "127.0.0.1", self._port
                )
                reader, writer = self._streams
                writer.write(head.encode() + body)
                headers = await reader.readuntil(b"\r\n\r\n")
                length = int(_LENGTH.findall(headers)[0])
                return int(headers.split()[1]), await reader.readexactly(length)
        except (OSError, EOFError):
            self.close()
            return _LOST, b""

    def close(self) -> None:
        if self._streams:
            self._streams[1].close()
        self._streams = None


async def metric(port: int, name: str) -> float:
    with contextlib.closing(Connection(port)) as connection:
        _, text = await connection.ask("GET /metrics")
    values = dict(line.rsplit(" ", 1) for line in text.decode().splitlines())
    return float(values[name])


async def send(port: int, clients: int, sentences: Iterator[str], ramp: float = 0) -> list[Reply]:
    """Each client sends one sentence at a time. They start within `ramp` seconds."""
    replies = []

    async def client(delay: float) -> None:
        await asyncio.sleep(delay)
        with contextlib.closing(Connection(port)) as connection:
            for sentence in sentences:
                body, started = json.dumps({"instances": [sentence]}).encode(), time.monotonic()
                status, answer = await connection.ask("POST /v1/models/default:predict", body)
                replies.append(Reply(sentence, status, answer, time.monotonic() - started))
                if status != 200:
                    await asyncio.sleep(1)  # as Retry-After asks

    await asyncio.gather(*(client(ramp * number / clients) for number in range(clients)))
    return replies


@contextlib.asynccontextmanager
async def load(
    port: int, clients: int, sentences: Sequence[str], ramp: float = 0
) -> AsyncIterator[list[Reply]]:
    """Keeps clients sending while the block runs. The list is filled once all have finished."""
    replies: list[Reply] = []
    is_running = True
    endless = itertools.takewhile(lambda _: is_running, itertools.cycle(sentences))
    sending = asyncio.create_task(send(port, clients, endless, ramp))
    try:
        yield replies
    finally:
        is_running = False
        replies += await sending
