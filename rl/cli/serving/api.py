"""The routes. Requests are read and checked here, and run by the scheduler."""

import asyncio
import hmac
import json
import time
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from fastapi import Depends, FastAPI, Request
from fastapi.responses import Response, StreamingResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from rl.cli.serving.protocol import ApiError, ChatRequest, CompletionRequest, TextRequest
from rl.cli.serving.replies import Reply, usage
from rl.cli.serving.scheduler import QueuedAttempt, Scheduler, ShuttingDown
from rl.core.console import warn
from rl.core.store.files import Json
from rl.core.types import Rollout, StreamCallback, UserError
from rl.rewards.thinking import opened_tag
from rl.sampling.backends.openai_http import BadRequest
from rl.sampling.strategies.attempts import start_attempt
from rl.sampling.strategies.context import StrategyContext
from rl.study.recipes.recipe import Serve

MAX_REQUEST_BYTES = 2**20


@dataclass
class RequestHandle:
    """Carries a request's updates from the scheduler's thread. Only each choice's latest is kept,
    so a slow reader costs no memory."""

    loop: asyncio.AbstractEventLoop
    updates: dict[int, str | Rollout | Exception] = field(default_factory=dict)
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    is_cancelled: bool = False

    def publish(self, index: int, update: str | Rollout | Exception) -> None:
        def note() -> None:
            if not isinstance(self.updates.get(index), Exception):  # text may still follow one
                self.updates[index] = update
            self.changed.set()

        with suppress(RuntimeError):  # the server has shut down
            self.loop.call_soon_threadsafe(note)

    def attempt(
        self, index: int, context: StrategyContext, request: CompletionRequest
    ) -> QueuedAttempt:
        publish = partial(self.publish, index)
        stream = StreamCallback(lambda: self.is_cancelled, publish if request.stream else None)
        start = partial(start_attempt, replace(context, stream=stream), request.cap)
        return QueuedAttempt(start, publish, stream.is_cancelled)

    async def watch(self, http: Request) -> None:
        while (await http.receive())["type"] != "http.disconnect":
            pass
        self.is_cancelled = True
        self.changed.set()

    async def follow(self, http: Request, choices: int) -> AsyncIterator[tuple[int, str | Rollout]]:
        watcher = asyncio.create_task(self.watch(http))
        try:
            while choices:
                await self.changed.wait()
                self.changed.clear()
                if self.is_cancelled:
                    raise ClientDisconnect
                updates, self.updates = self.updates, {}
                for index, each in updates.items():
                    if isinstance(each, BadRequest):  # by the server behind this one
                        raise ApiError(each.body)
                    if isinstance(each, ShuttingDown):
                        raise ApiError("The server is shutting down. Try again later.", 503)
                    if isinstance(each, Exception):
                        warn(f"A request failed: {type(each).__name__}: {each}")
                        raise ApiError("The model failed. The server's log says why.", 500)
                    choices -= isinstance(each, Rollout)
                    yield index, each
        finally:
            self.is_cancelled = True
            watcher.cancel()


def _json(body: Json, status: int = 200) -> Response:
    headers = {"retry-after": "1"} if status == 429 else None
    return Response(json.dumps(body), status, headers, "application/json")


async def _read_request(http: Request, kind: type[CompletionRequest]) -> CompletionRequest:
    body = bytearray()
    async for chunk in http.stream():
        body += chunk
        if len(body) > MAX_REQUEST_BYTES:
            raise ApiError(f"The request is over {MAX_REQUEST_BYTES} bytes. Shorten it.", 413)
    try:
        return kind.model_validate_json(body)
    except ValidationError as failure:
        error = failure.errors()[0]
        param = ".".join(map(str, error["loc"]))
        raise ApiError(f"{param or 'The body'}: {error['msg']}.", param=param) from None


def _key_check(key: str | None) -> Callable[[Request], None]:
    def check(http: Request) -> None:
        scheme, _, given = http.headers.get("authorization", "").partition(" ")
        matches = hmac.compare_digest(given.encode("latin-1"), (key or "").encode())
        if key and not (matches and scheme.lower() == "bearer"):
            message = "The API key is wrong or missing. Send it as `Authorization: Bearer KEY`."
            raise ApiError(message, 401, code="invalid_api_key")

    return check


async def _error_response(http: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = ApiError(f"{error.detail}: {http.method} {http.url.path}", error.status_code)
    elif isinstance(error, UserError | ClientDisconnect):
        error = ApiError(str(error))
    elif not isinstance(error, ApiError):
        error = ApiError("The server failed. Its log says why.", 500)
    return _json(error.body, error.status)


@dataclass(frozen=True)
class Api:
    scheduler: Scheduler
    name: str
    settings: Serve
    started: int = field(default_factory=lambda: int(time.time()))

    def describe(self, name: str | None) -> Json:
        if name not in (None, self.name):
            message = f"There is no model {name!r} here. This server has {self.name!r}."
            raise ApiError(message, 404, "model", "model_not_found")
        return {"id": self.name, "object": "model", "created": self.started, "owned_by": "rlvr-lab"}

    def _submit(self, attempts: list[QueuedAttempt]) -> None:
        if len(attempts) > (capacity := self.scheduler.capacity):
            raise ApiError(f"n is above this server's {capacity}. Lower it.", param="n")
        if not self.scheduler.submit(attempts):
            raise ApiError("The queue is full. Try again.", 429, code="rate_limit_exceeded")

    async def complete(self, http: Request, kind: type[CompletionRequest]) -> Response:
        request = await _read_request(http, kind)
        self.describe(request.model)
        contexts = await asyncio.to_thread(request.contexts, self.scheduler.harness, self.settings)
        first = contexts[0]  # checked here, so that a refusal is the client's 400
        first.settings.check_sampler(first.sampler, first.can_continue)
        shows = self.settings.reasoning and request.include_reasoning
        reply = Reply(self.name, kind is ChatRequest, shows, opened_tag(contexts[0].prompt.text))
        handle = RequestHandle(asyncio.get_running_loop())
        self._submit([handle.attempt(at, each, request) for at, each in enumerate(contexts)])
        updates = handle.follow(http, request.n)
        if request.stream:
            events = self._events(request, reply, updates)
            return StreamingResponse(events, media_type="text/event-stream")
        done = {index: each async for index, each in updates if isinstance(each, Rollout)}
        choices = [reply.whole(at, done[at].text, done[at].finish) for at in sorted(done)]
        return _json(reply.envelope(choices) | usage(done.values(), contexts[0].sampler))

    async def _events(
        self, request: CompletionRequest, reply: Reply, updates: Any
    ) -> AsyncIterator[str]:
        def event(body: Json) -> str:
            return f"data: {json.dumps(body)}\n\n"

        done, sampler = [], self.scheduler.harness.sampler
        try:
            async with aclosing(updates):
                async for index, each in updates:
                    text, finish = each, None
                    if isinstance(each, Rollout):
                        text, finish = each.text, each.finish
                        done.append(each)
                    if chunk := reply.chunk(index, text, finish):
                        yield event(chunk)
        except ClientDisconnect:
            return
        except ApiError as error:
            yield event(error.body)
            return
        if request.stream_options.include_usage:
            yield event(reply.envelope([], streamed=True) | usage(done, sampler))
        yield "data: [DONE]\n\n"


def make_app(api: Api, key: str | None) -> FastAPI:
    app = FastAPI(openapi_url=None, dependencies=[Depends(_key_check(key))])
    for kind in (ApiError, HTTPException, UserError, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _error_response)

    @app.post("/v1/chat/completions")
    async def chat(http: Request) -> Response:
        return await api.complete(http, ChatRequest)

    @app.post("/v1/completions")
    async def text(http: Request) -> Response:
        return await api.complete(http, TextRequest)

    @app.get("/v1/models")
    async def models() -> Response:
        return _json({"object": "list", "data": [api.describe(None)]})

    @app.get("/v1/models/{name:path}")
    async def model(name: str) -> Response:
        return _json(api.describe(name))

    return app
