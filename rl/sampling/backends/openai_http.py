"""Requests to a server: bounded concurrency, a deadline on each, and key redaction.

The OpenAI client does the retrying. Requests run on an event loop in a thread of its own. Only
there can one be cut off at any point, and the main thread stays free to grade, to write and to
take Ctrl-C.
"""

import asyncio
import os
import re
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

import httpx2
import openai

from rl.core.console import warn
from rl.core.faults import RESUME
from rl.core.store.files import Json
from rl.core.types import UserError
from rl.sampling.settings.backends import Server

T = TypeVar("T")

SECRET_LENGTH = 8  # anything shorter, such as EMPTY, is a placeholder
BUSY_STATUSES = (408, 409, 429)  # the OpenAI client retries these, and every 5xx
# Servers share no error code for an overrun. They name their context, or a bound on the limit.
OVERRUN = re.compile(
    r"context[ _](?:length|window|size|limit)|max_model_len"
    r"|max_(?:new_|completion_|output_)?tokens\b[^.,{}]{0,40}"
    r"(?:too large|exceed|at most|less than|greater than \d{3}|range|<=|> \d{3})"
    r"|range of max_tokens",
    re.IGNORECASE,
)


class TransientError(httpx2.RequestError):
    """A failure that a retry may not meet again. The OpenAI client retries any `RequestError`."""


class BadRequest(UserError):
    """The server will not take the request as it is written. `body` is what it said."""

    body = ""


class ContextOverrun(BadRequest):
    """The server has no room for the prompt together with a response as long as the limit."""


def read_key(server: Server) -> str:
    if not server.key_env:
        return ""
    key = os.environ.get(server.key_env, "").strip()
    # The name is left unsaid, in case it is a key that was pasted in its place.
    if not key:
        raise UserError(
            "The environment variable that openai.key_env names is empty or not set. "
            "Export the API key in it."
        )
    if not re.fullmatch(r"[!-~]+", key):
        raise UserError(
            "The environment variable that openai.key_env names holds spaces or other characters "
            "that no API key has. Export the key alone."
        )
    return key


def redact(text: str, key: str) -> str:
    """Servers echo keys: whole, cut short or escaped. So any longer piece of one goes too."""
    if not key:
        return text
    size = min(len(key), SECRET_LENGTH)
    pieces = {key[at : at + size] for at in range(len(key) - size + 1)}
    hidden: set[int] = set()
    for start in range(len(text)):
        if text[start : start + size] in pieces:
            hidden.update(range(start, start + size))
    shown = []
    for at, character in enumerate(text):
        if at not in hidden:
            shown.append(character)
        elif at - 1 not in hidden:
            shown.append("[key]")
    return "".join(shown)


@dataclass
class _Call:
    """One request, through all of its tries."""

    url: str
    read: Callable[[Any], Any]
    tries: int = 0
    failure: str = ""  # of the latest try
    result: Any = None


# Each request is a task of its own, so this is how a try finds the call that it belongs to.
_current_call: ContextVar[_Call] = ContextVar("current_call")


class _HttpClient(httpx2.AsyncClient):
    """Makes each try for the OpenAI client, and fails it if its reply is late or unusable."""

    def __init__(self, server: Server, key: str):
        headers = {"Content-Type": "application/json"}
        if key:
            headers["Authorization"] = f"Bearer {key}"
        super().__init__(
            headers=headers,
            timeout=None,  # httpx times each read alone, which a trickle of bytes never trips
            limits=httpx2.Limits(
                max_connections=None, max_keepalive_connections=server.concurrency
            ),
        )
        self._seconds = server.timeout

    async def send(self, request: httpx2.Request, **_: Any) -> httpx2.Response:
        call = _current_call.get()
        call.tries += 1
        try:
            reply = await self._send_in_time(call.url, request.content)
            if reply.is_success:
                call.result = call.read(_json_of(reply))
            else:
                call.failure = f"answered {reply.status_code} ({reply.text})"
        except TransientError as error:
            call.failure = str(error)
            raise
        return reply

    async def _send_in_time(self, url: str, content: bytes) -> httpx2.Response:
        # The OpenAI client's headers are left behind. It fills them from the OPENAI_* variables,
        # whose values are meant for OpenAI and must not reach whichever server this is.
        request = self.build_request("POST", url, content=content)
        try:
            async with asyncio.timeout(self._seconds):
                return await super().send(request)
        except TimeoutError:
            raise TransientError(f"gave no whole reply in {self._seconds:g} s") from None
        except (httpx2.HTTPError, OSError) as error:
            cause = f"{type(error).__name__}: {error}"
            raise TransientError(f"could not be reached ({cause})") from None


def _json_of(reply: httpx2.Response) -> Any:
    try:
        return reply.json()
    except ValueError:
        raise TransientError(f"answered with no JSON ({reply.text})") from None


class Connection:
    def __init__(self, server: Server):
        self.server, self.key = server, read_key(server)
        self._client = openai.AsyncOpenAI(
            base_url=server.url,
            api_key="unused",  # it insists on one, and `_HttpClient` sends the real key, if any
            max_retries=server.retries,
            on_retry=self._warn_once,
            http_client=_HttpClient(server, self.key),
        )
        self._slots = asyncio.Semaphore(server.concurrency)
        self._warned = self._closed = False
        self._lock = threading.Lock()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        with self._lock:
            if self._closed:
                work.close()
                raise RuntimeError("The connection is closed.")
            return asyncio.run_coroutine_threadsafe(work, self._loop)

    def close(self) -> None:
        """Cuts off whatever is in flight."""
        with self._lock:
            self._closed = True
        with suppress(TimeoutError):
            asyncio.run_coroutine_threadsafe(self._cancel_all(), self._loop).result(5)
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _cancel_all(self) -> None:
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        # Again and again, as httpx can swallow a cancellation that comes while it connects.
        while tasks:
            for task in tasks:
                task.cancel()
            _, tasks = await asyncio.wait(tasks, timeout=0.1)
        await self._client.close()

    async def post(self, path: str, body: Json, read: Callable[[Any], T]) -> T:
        """Return what `read` makes of the reply's JSON. It raises `TransientError` for a retry."""
        call = _Call(f"{self.server.url}/{path}", read)
        _current_call.set(call)
        try:
            async with self._slots:
                await self._client.post(path, body=body, cast_to=httpx2.Response)
        except openai.APIConnectionError:
            raise self._lasting_failure(call) from None
        except openai.APIStatusError as error:
            reply = error.response
            if reply.status_code in BUSY_STATUSES or reply.is_server_error:
                raise self._lasting_failure(call, reply.headers.get("Retry-After")) from None
            raise self._api_error(call.url, reply) from None
        return call.result

    async def _warn_once(self, _: object) -> None:
        if not self._warned:
            self._warned = True
            call = _current_call.get()
            cause = self._redacted(call.failure)
            warn(f"{call.url} {cause}. Such requests get up to {self.server.retries} more tries.")

    def _lasting_failure(self, call: _Call, retry_after: str | None = None) -> UserError:
        allowed = self.server.retries + 1
        failure = f"{call.url} {self._redacted(call.failure)}"
        if retry_after and call.tries < allowed:  # The client waits for two minutes at the most.
            return UserError(
                f"{failure}, and asks for a long wait (Retry-After: "
                f"{self._redacted(retry_after)}). Run again then. {RESUME}"
            )
        return UserError(
            f"{failure}, on try {call.tries} of {allowed}. Check the server and openai.url; if it "
            f"is slow or busy, raise openai.timeout or lower openai.concurrency. {RESUME}"
        )

    def _api_error(self, url: str, reply: httpx2.Response) -> UserError:
        status = reply.status_code
        if status in (401, 403):  # their text quotes the key, often masked in some way of its own
            fix = "Check the key in" if self.key else "Export an API key, and name its variable in"
            return UserError(f"{url} refused access ({status}). {fix} openai.key_env.")
        message = f"{url} answered {status} ({self._redacted(reply.text)})."
        if status not in (400, 422):
            return UserError(
                f"{message} Check model, and openai.url, which often ends in /v1. A server with "
                f"chat alone needs prompt.style=chat. {RESUME}"
            )
        error = BadRequest(f"{message} Change the setting that it names. {RESUME}")
        if OVERRUN.search(reply.text):
            error = ContextOverrun(
                f"{message} The server has no room for the prompt and a response of this length. "
                "Set a lower sampling.max_tokens, shorten the prompt, or start the server with a "
                "longer context."
            )
        error.body = reply.text
        return error

    def _redacted(self, text: str) -> str:
        """The key goes before the cut, which could leave a piece too short to know."""
        line = " ".join(redact(text[:10_000], self.key).split())
        return line if len(line) <= 400 else f"{line[:400]}..."
