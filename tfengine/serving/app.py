"""The routes, as an ASGI application."""

import asyncio
import json
import time
from collections.abc import Callable, Mapping
from typing import Any

from prometheus_client.exposition import choose_encoder
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from tfengine.core.errors import Error, UsageError
from tfengine.serving import rest
from tfengine.serving.admission import Admission, DiscardUnreadBody
from tfengine.serving.batcher import RequestBatcher
from tfengine.serving.metrics import Metrics
from tfengine.serving.options import ServingOptions
from tfengine.serving.servable import Servable

_CLIENT_LEFT = 499  # as nginx counts it


def make_app(
    current: Callable[[], Servable],
    batcher: RequestBatcher,
    metrics: Metrics,
    options: ServingOptions,
) -> ASGIApp:
    endpoints, model = _Endpoints(current, batcher, metrics, options), f"/v1/models/{options.name}"
    routes = [Route("/health", endpoints.health), Route("/metrics", endpoints.metrics)]
    for path in (model, model + "/versions/{version}"):
        routes += [
            Route(f"{path}:predict", endpoints.predict, methods=["POST"]),
            Route(f"{path}/metadata", endpoints.metadata),
            Route(path, endpoints.status),
        ]

    async def no_route(scope: Scope, receive: Receive, send: Send) -> None:
        known = f"POST {model}:predict, and GET {model}, {model}/metadata, /health and /metrics"
        raise HTTPException(404, f"No such model or route. This server answers {known}.")

    async def refusal(request: Request, error: Any) -> Response:
        return _error(error.status_code, error.detail, error.headers)

    app = Starlette(routes=routes, exception_handlers={HTTPException: refusal})
    app.router.default, app.router.redirect_slashes = no_route, False
    return DiscardUnreadBody(app, options.client_timeout_secs)


class _Endpoints:
    def __init__(
        self,
        current: Callable[[], Servable],
        batcher: RequestBatcher,
        metrics: Metrics,
        options: ServingOptions,
    ) -> None:
        self._current = current
        self._batcher = batcher
        self._metrics = metrics
        self._options = options
        self._admission = Admission(options)
        metrics.queue.set_function(lambda: self._admission.admitted)
        metrics.version.set_function(lambda: current().version)

    async def predict(self, request: Request) -> Response:
        started = time.monotonic()
        try:
            with self._admission.place(request):
                response = await self._predict(request)
        except HTTPException as error:
            response = _error(error.status_code, error.detail, error.headers)
        except UsageError as error:
            response = _error(400, str(error))
        except ClientDisconnect:
            response = Response(status_code=_CLIENT_LEFT)
        except asyncio.CancelledError:  # The time to drain is over.
            response = _error(503, "The server has stopped.")
        self._metrics.requests.labels(response.status_code).inc()
        if response.status_code == 200:
            self._metrics.request_seconds.observe(time.monotonic() - started)
        return response

    async def _predict(self, request: Request) -> Response:
        body = await self._admission.body(request)
        # The version that checks a request also answers it, whatever is loaded meanwhile.
        servable = self._servable(request)
        parsed = rest.parse_request(body, servable.inputs, self._options)
        del body
        answer = asyncio.ensure_future(self._batcher.answer(servable.model, parsed))
        leaving = asyncio.ensure_future(request.receive())
        try:
            await asyncio.wait([answer, leaving], return_when=asyncio.FIRST_COMPLETED)
            if not answer.done():
                raise ClientDisconnect
        finally:
            answer.cancel()
            leaving.cancel()
        if isinstance(outcome := answer.result(), Error):
            return _error(400 if isinstance(outcome, UsageError) else 500, str(outcome))
        return _json(rest.predict_response(parsed.key, outcome))

    async def status(self, request: Request) -> Response:
        return _json(rest.status_response(self._servable(request)))

    async def metadata(self, request: Request) -> Response:
        return _json(rest.metadata_response(self._options.name, self._servable(request)))

    async def health(self, request: Request) -> Response:
        return _json({"status": "ready"})

    async def metrics(self, request: Request) -> Response:
        encode, media_type = choose_encoder("text/plain")
        return Response(encode(self._metrics.registry), media_type=media_type)

    def _servable(self, request: Request) -> Servable:
        servable, wanted = self._current(), request.path_params.get("version")
        if wanted is not None and (wanted.lstrip("0") or "0") != str(servable.version):
            raise HTTPException(404, f"Only version {servable.version} is being served.")
        return servable


def _error(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return _json({"error": message}, status, headers)


def _json(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    body = f"{json.dumps(content, ensure_ascii=False)}\n".encode(errors="backslashreplace")
    # An output can repeat its input, and no browser may take that for a page.
    headers = {"X-Content-Type-Options": "nosniff", **(headers or {})}
    return Response(body, status, headers, "application/json")
