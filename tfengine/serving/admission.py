"""Bounds the memory that requests take: how many are let in, and how much of each is read."""

import asyncio
import contextlib
from collections.abc import Iterator

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tfengine.serving.options import ServingOptions

# While the queue is full, a body that has stalled this long gives its place to a new request.
STALL_SECONDS = 3.0


class Admission:
    def __init__(self, options: ServingOptions) -> None:
        self.admitted = 0
        self._options = options
        self._reading: dict[asyncio.Timeout, float] = {}  # by when data last came, oldest first

    @contextlib.contextmanager
    def place(self, request: Request) -> Iterator[None]:
        """Holds a place in the queue, or refuses the request on its headers alone."""
        self._check_size(int(request.headers.get("content-length", 0)))
        if self.admitted >= self._options.max_queue and not self._evict_stalled():
            raise HTTPException(503, "The queue is full. Try again later.", {"Retry-After": "1"})
        self.admitted += 1
        try:
            yield
        finally:
            self.admitted -= 1

    async def body(self, request: Request) -> bytes:
        body, deadline = bytearray(), asyncio.timeout(self._options.client_timeout_secs)
        try:
            async with deadline:
                self._note_progress(deadline)
                async for chunk in request.stream():
                    self._check_size(len(body) + len(chunk))
                    body += chunk
                    self._note_progress(deadline)
        except TimeoutError:
            raise HTTPException(408, "The body came too slowly.", {"Connection": "close"}) from None
        finally:
            self._reading.pop(deadline, None)
        return bytes(body)

    def _note_progress(self, deadline: asyncio.Timeout) -> None:
        self._reading.pop(deadline, None)
        self._reading[deadline] = asyncio.get_running_loop().time()

    def _check_size(self, size: int) -> None:
        if size > (most := self._options.largest_body):
            raise HTTPException(
                413, f"The body is over the limit of {most:,} bytes (--max_body_bytes). Split it."
            )

    def _evict_stalled(self) -> bool:
        now = asyncio.get_running_loop().time()
        deadline, heard = next(iter(self._reading.items()), (None, now))
        if deadline is None or now - heard < STALL_SECONDS:
            return False
        del self._reading[deadline]
        if not deadline.expired():
            deadline.reschedule(now)
        return True


class DiscardUnreadBody:
    """Middleware that sends an early answer at once, but ends it only after the request's body.

    Closing a socket with unread data resets it, and a client that is still sending would then see
    a broken pipe in place of its 413 or 503.
    """

    def __init__(self, app: ASGIApp, seconds: float) -> None:
        self._app = app
        self._seconds = seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_unread, is_stalled = True, False

        async def receiving() -> Message:
            nonlocal is_unread
            message = await receive()
            is_unread = message.get("more_body", False)
            return message

        async def sending(message: Message) -> None:
            nonlocal is_stalled
            is_stalled |= message.get("status") == 408
            is_body = message["type"] == "http.response.body"
            await send({**message, "more_body": True} if is_body else message)

        await self._app(scope, receiving, sending)
        # uvicorn cancels what is left when the time to drain is over.
        with contextlib.suppress(TimeoutError, asyncio.CancelledError):
            async with asyncio.timeout(self._seconds):
                while is_unread and not is_stalled:
                    await receiving()
        await send({"type": "http.response.body"})
