"""The routes. Requests are read and checked here, and worked on at the desk."""

import asyncio
import hmac
import json
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from fastapi import Depends, FastAPI, Request
from fastapi.responses import Response, StreamingResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from rewards.thinking import opened_tag
from rl.backends.openai_http import BadRequest
from rl.config.recipe import Serve
from rl.console import warn
from rl.core import Rollout, StreamCallback, UserError
from rl.serving.bill import bill_of
from rl.serving.desk import Busy, Desk, Job
from rl.serving.orders import ChatOrder, Order, Refusal, TextOrder
from rl.serving.replies import Json, Reply, usage
from rl.strategies import check_continuation, start_attempt
from rl.strategies.context import StrategyContext


@dataclass
class Ticket:
    """Carries a request's news from the desk's thread. Only each choice's latest is kept, so a
    slow reader costs no memory."""

    loop: asyncio.AbstractEventLoop
    news: dict[int, str | Rollout | Exception] = field(default_factory=dict)
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    is_cancelled: bool = False

    def tell(self, index: int, news: str | Rollout | Exception) -> None:
        def note() -> None:
            self.news[index] = news
            self.changed.set()

        with suppress(RuntimeError):  # the server has shut down
            self.loop.call_soon_threadsafe(note)

    def job(self, index: int, ask: StrategyContext, order: Order) -> Job:
        tell = partial(self.tell, index)
        stream = StreamCallback(lambda: self.is_cancelled, tell if order.stream else None)
        start = partial(start_attempt, replace(ask, stream=stream), order.cap)
        return Job(start, tell, stream.is_cancelled)

    async def watch(self, request: Request) -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        self.is_cancelled = True
        self.changed.set()

    async def follow(
        self, request: Request, choices: int
    ) -> AsyncIterator[tuple[int, str | Rollout]]:
        watcher = asyncio.create_task(self.watch(request))
        try:
            while choices:
                await self.changed.wait()
                self.changed.clear()
                if self.is_cancelled:
                    raise ClientDisconnect
                news, self.news = self.news, {}
                for index, each in news.items():
                    if isinstance(each, BadRequest):  # by the server behind this one
                        raise Refusal(each.body)
                    if isinstance(each, Exception):
                        warn(f"A request failed: {type(each).__name__}: {each}")
                        raise Refusal("The model failed. The server's log says why.", 500)
                    choices -= isinstance(each, Rollout)
                    yield index, each
        finally:
            self.is_cancelled = True
            watcher.cancel()


def _json(body: Json, status: int = 200) -> Response:
    headers = {"retry-after": "1"} if status == 429 else None
    return Response(json.dumps(body), status, headers, "application/json")


async def _read_order(request: Request, kind: type[Order], most: int) -> Order:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > most:
            raise Refusal(f"The request is over {most} bytes. Shorten it.", 413)
    try:
        return kind.model_validate_json(body)
    except ValidationError as failure:
        error = failure.errors()[0]
        param = ".".join(map(str, error["loc"]))
        raise Refusal(f"{param or 'The body'}: {error['msg']}.", param=param) from None


def _key_check(key: str | None) -> Callable[[Request], None]:
    def check(request: Request) -> None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        matches = hmac.compare_digest(given.encode("latin-1"), (key or "").encode())
        if key and not (matches and scheme.lower() == "bearer"):
            message = "The API key is wrong or missing. Send it as `Authorization: Bearer KEY`."
            raise Refusal(message, 401, code="invalid_api_key")

    return check


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = Refusal(f"{error.detail}: {request.method} {request.url.path}", error.status_code)
    elif isinstance(error, UserError | ClientDisconnect):
        error = Refusal(str(error))
    elif not isinstance(error, Refusal):
        error = Refusal("The server failed. Its log says why.", 500)
    return _json(error.body, error.status)


@dataclass(frozen=True)
class Api:
    desk: Desk
    name: str
    settings: Serve
    started: int = field(default_factory=lambda: int(time.time()))

    def describe(self, name: str | None) -> Json:
        if name not in (None, self.name):
            message = f"There is no model {name!r} here. This server has {self.name!r}."
            raise Refusal(message, 404, "model", "model_not_found")
        return {"id": self.name, "object": "model", "created": self.started, "owned_by": "rlvr-lab"}

    def _submit(self, order: Order, asks: Sequence[StrategyContext]) -> Ticket:
        if order.n > self.desk.capacity:
            raise Refusal(f"n is above this server's {self.desk.capacity}. Lower it.", param="n")
        ticket = Ticket(asyncio.get_running_loop())
        try:
            self.desk.submit([ticket.job(index, ask, order) for index, ask in enumerate(asks)])
        except Busy:
            raise Refusal(
                "The queue is full. Try again.", 429, code="rate_limit_exceeded"
            ) from None
        return ticket

    def _usage(self, rollouts: Sequence[Rollout]) -> Json:
        return {"usage": usage([bill_of(each, self.desk.harness.sampler) for each in rollouts])}

    async def complete(self, request: Request, kind: type[Order]) -> Response:
        order = await _read_order(request, kind, self.settings.max_bytes)
        self.describe(order.model)
        asks = await asyncio.to_thread(order.asks, self.desk.harness, self.settings)
        check_continuation(asks[0])
        if asks[0].settings.forces:
            asks[0].sampler.forced("")  # a latent model refuses, and here that is the client's 400
        shows = self.settings.reasoning and order.include_reasoning
        reply = Reply(self.name, kind is ChatOrder, shows, opened_tag(asks[0].prompt.text))
        news = self._submit(order, asks).follow(request, order.n)
        if order.stream:
            return StreamingResponse(
                self._events(order, reply, news), media_type="text/event-stream"
            )
        done = {index: each async for index, each in news if isinstance(each, Rollout)}
        choices = [reply.whole(at, done[at].text, done[at].finish) for at in sorted(done)]
        return _json(reply.envelope(choices) | self._usage(list(done.values())))

    async def _events(self, order: Order, reply: Reply, news: Any) -> AsyncIterator[str]:
        def event(body: Json) -> str:
            return f"data: {json.dumps(body)}\n\n"

        done = []
        try:
            async with aclosing(news):
                async for index, each in news:
                    text, finish = (
                        (each, None) if isinstance(each, str) else (each.text, each.finish)
                    )
                    done += [each] if finish else []
                    if chunk := reply.chunk(index, text, finish):
                        yield event(chunk)
        except ClientDisconnect:
            return
        except Refusal as refusal:
            yield event(refusal.body)
            return
        if order.stream_options.include_usage:
            yield event(reply.envelope([], streamed=True) | self._usage(done))
        yield "data: [DONE]\n\n"


def make_app(api: Api, key: str | None) -> FastAPI:
    app = FastAPI(openapi_url=None, dependencies=[Depends(_key_check(key))])
    for kind in (Refusal, HTTPException, UserError, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _refuse)

    @app.post("/v1/chat/completions")
    async def chat(request: Request) -> Response:
        return await api.complete(request, ChatOrder)

    @app.post("/v1/completions")
    async def text(request: Request) -> Response:
        return await api.complete(request, TextOrder)

    @app.get("/v1/models")
    async def models() -> Response:
        return _json({"object": "list", "data": [api.describe(None)]})

    @app.get("/v1/models/{name:path}")
    async def model(name: str) -> Response:
        return _json(api.describe(name))

    return app
