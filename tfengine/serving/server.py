"""Runs the application on uvicorn, from binding the port to draining."""

import asyncio
import contextlib
import errno
import logging
import os
import resource
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import FrameType

import uvicorn

from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.runtime.signals import ECHO_SECONDS
from tfengine.serving.app import make_app
from tfengine.serving.batcher import RequestBatcher
from tfengine.serving.connections import limited_protocol
from tfengine.serving.metrics import Metrics
from tfengine.serving.options import ServingOptions
from tfengine.serving.reloader import Reloader
from tfengine.serving.servable import Source

_BACKLOG = 2048
_SPARE_FILES = 256  # for loading models
# Loading a model is mostly Python. By default, each socket call would wait 5 ms for it to yield.
_SWITCH_SECONDS = 0.0002


class ModelServer(uvicorn.Server):
    """Takes the port and loads the model. `run` then serves until a signal or `should_exit`."""

    def __init__(self, source: Source, options: ServingOptions) -> None:
        self._options = options
        self._first_signal: tuple[int, float] | None = None
        self._socket = _listen(options.host, options.port)
        metrics, self._executor = Metrics(), ThreadPoolExecutor(1, "model")
        self._batcher = RequestBatcher(options.max_batch_size, self._executor, metrics)
        try:
            self.reloader = Reloader(source, metrics, lambda: self._batcher.largest_batch)
        except BaseException:
            self._socket.close()
            raise
        if any(each.is_audio for each in self.reloader.current.inputs.values()):
            options = options.for_audio()
        host, self.port = self._socket.getsockname()[:2]
        self.url = f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"
        config = uvicorn.Config(
            make_app(lambda: self.reloader.current, self._batcher, metrics, options),
            loop="asyncio",
            http=limited_protocol(options),
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            log_level=logging.ERROR,  # Its warnings are about single clients.
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=_BACKLOG,
            timeout_keep_alive=options.client_timeout_secs,  # type: ignore[arg-type]
            timeout_graceful_shutdown=options.drain_secs,  # type: ignore[arg-type]
        )
        super().__init__(config)

    def run(self, sockets: list[socket.socket] | None = None) -> None:
        _allow_files(self._options.max_connections + _BACKLOG + _SPARE_FILES)
        with contextlib.ExitStack() as stack:
            stack.callback(sys.setswitchinterval, sys.getswitchinterval())
            sys.setswitchinterval(_SWITCH_SECONDS)
            stack.enter_context(self._executor)
            stack.enter_context(self.reloader.polling(self._options.poll_secs))
            super().run([self._socket])

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        self._batching = asyncio.create_task(self._batcher.run())  # It ends with the event loop.
        await super().startup(sockets)
        version, name = self.reloader.current.version, self._options.name
        log.info(f"Serving version {version} at {self.url}/v1/models/{name}:predict")

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        log.info("Answering the requests that have arrived. A second signal exits at once.")
        await super().shutdown(sockets)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Drains at the first signal. Unlike uvicorn's, it does not raise the signal afterwards."""
        now = time.monotonic()
        self._first_signal = first = self._first_signal or (sig, now)
        if sig != first[0] or now - first[1] > ECHO_SECONDS:
            os._exit(128 + sig)
        self.should_exit = True


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        address = socket.getaddrinfo(host, port, family, socket.SOCK_STREAM)[0][4]
        return socket.create_server(address, family=family, backlog=_BACKLOG)
    except (socket.gaierror, UnicodeError):
        raise UsageError(f"--host {host} is neither an address nor a known name.") from None
    except OSError as error:
        flag = "--port" if error.errno in (errno.EADDRINUSE, errno.EACCES) else "--host"
        reason = os.strerror(error.errno or 0)
        raise UsageError(
            f"Could not listen on port {port} of {host}: {reason}. Choose another {flag}."
        ) from None


def _allow_files(count: int) -> None:
    """Raises the limit on open files, which is often 1,024, as far as the system allows."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = count if hard == resource.RLIM_INFINITY else min(count, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
