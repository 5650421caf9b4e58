"""Limits on connections, which uvicorn leaves to a proxy in front of it."""

import asyncio
import socket
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

from tfengine.serving.options import ServingOptions

# asyncio reads from every ready socket before any request is refused, by default 256 KB of each.
_READ_BYTES = 8192
_AHEAD_BYTES = 65536


def limited_protocol(options: ServingOptions) -> type[asyncio.Protocol]:
    """Makes a protocol that drops clients which stall in their headers or do not read."""
    buffer = memoryview(bytearray(_READ_BYTES))

    class LimitedProtocol(H11Protocol, asyncio.BufferedProtocol):
        _deadline: asyncio.TimerHandle

        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            self._deadline = self.loop.call_later(options.client_timeout_secs, self._drop_if_idle)
            # Otherwise an answer's body waits 40 ms for its headers to be acknowledged.
            transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if len(self.connections) > options.max_connections:
                transport.abort()

        def get_buffer(self, sizehint: int) -> memoryview:
            return buffer

        def buffer_updated(self, nbytes: int) -> None:
            self.data_received(bytes(buffer[:nbytes]))
            # Requests that are sent ahead of their turn wait here, outside the queue.
            if len(self.conn.trailing_data[0]) > max(options.largest_body, _AHEAD_BYTES):
                self.transport.abort()

        def on_response_complete(self) -> None:
            self._deadline.cancel()
            self._deadline = self.loop.call_later(options.client_timeout_secs, self._drop_if_idle)
            super().on_response_complete()

        def connection_lost(self, exc: Exception | None) -> None:
            self._deadline.cancel()
            super().connection_lost(exc)

        def _drop_if_idle(self) -> None:
            is_answering = self.cycle is not None and not self.cycle.response_complete
            if is_answering and not self.transport.get_write_buffer_size():
                self._deadline = self.loop.call_later(
                    options.client_timeout_secs, self._drop_if_idle
                )
            else:
                self.transport.abort()

    return LimitedProtocol
