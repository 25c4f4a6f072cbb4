"""Requests to a server: bounded concurrency, a deadline on each, retries, and key redaction.

They run on an event loop in a thread of its own. Only there can a request be cut off at any point,
and the main thread stays free to grade, to write and to take Ctrl-C.
"""

import asyncio
import os
import re
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

import httpx
import tenacity
import urllib3

from rl.core.console import warn
from rl.core.faults import RESUME
from rl.core.store.files import Json
from rl.core.types import UserError
from rl.sampling.settings.backends import Server

T = TypeVar("T")

FIRST_BACKOFF, LONGEST_BACKOFF = 1.0, 60.0
LONGEST_RETRY_AFTER = 3600
SECRET_LENGTH = 8  # anything shorter, such as EMPTY, is a placeholder
RETRIED_STATUSES = (408, 409, 425, 429)
# Servers share no error code for an overrun. They name their context, or a bound on the limit.
OVERRUN = re.compile(
    r"context[ _](?:length|window|size|limit)|max_model_len"
    r"|max_(?:new_|completion_|output_)?tokens\b[^.,{}]{0,40}"
    r"(?:too large|exceed|at most|less than|greater than \d{3}|range|<=|> \d{3})"
    r"|range of max_tokens",
    re.IGNORECASE,
)


class TransientError(Exception):
    """A failure that a retry may not meet again."""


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
    starts = (at for at in range(len(text)) if text[at : at + size] in pieces)
    hidden = {at + offset for at in starts for offset in range(size)}
    return "".join(
        character if at not in hidden else "[key]" * (at - 1 not in hidden)
        for at, character in enumerate(text)
    )


def retry_after(header: str) -> float:
    """Whole seconds to wait, from a number of seconds or a date. 0 if it is neither."""
    with suppress(urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        return urllib3.Retry(retry_after_max=10**9).parse_retry_after(header.partition(".")[0])
    return 0


class Connection:
    def __init__(self, server: Server):
        self.server, self.key = server, read_key(server)
        self._client = httpx.AsyncClient(
            headers={"Authorization": f"Bearer {self.key}"} if self.key else {},
            timeout=None,  # httpx times each read alone, which a trickle of bytes never trips
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=server.concurrency),
        )
        self._slots = asyncio.Semaphore(server.concurrency)
        self._quiet_until = 0.0  # Retry-After holds back every request, not only the one told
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
        await self._client.aclose()

    async def post(self, path: str, body: Json, read: Callable[[Any], T]) -> T:
        """`read` takes the reply's JSON, and raises `TransientError` to retry the request."""
        url, tries = f"{self.server.url}/{path}", self.server.retries + 1
        half = {"multiplier": FIRST_BACKOFF / 2, "max": LONGEST_BACKOFF / 2}
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(TransientError),
            stop=tenacity.stop_after_attempt(tries),
            wait=tenacity.wait_exponential(**half) + tenacity.wait_random_exponential(**half),
            before_sleep=lambda state: self._warn_once(url, state),
            reraise=True,
        )
        try:
            async with self._slots:
                return await retrying(self._try, url, body, read)
        except TransientError as error:
            raise UserError(
                f"{url} {self._redacted(str(error))}, on try {tries} of {tries}. Check the server "
                f"and openai.url; if it is slow or busy, raise openai.timeout or lower "
                f"openai.concurrency. {RESUME}"
            ) from None

    def _warn_once(self, url: str, state: tenacity.RetryCallState) -> None:
        if state.outcome and not self._warned:
            self._warned, cause = True, self._redacted(str(state.outcome.exception()))
            warn(f"{url} {cause}. Such requests get up to {self.server.retries} more tries.")

    async def _try(self, url: str, body: Json, read: Callable[[Any], T]) -> T:
        while (quiet := self._quiet_until - time.monotonic()) > 0:
            await asyncio.sleep(quiet)
        try:
            async with asyncio.timeout(self.server.timeout):
                reply = await self._client.post(url, json=body)
        except TimeoutError:
            raise TransientError(f"gave no whole reply in {self.server.timeout:g} s") from None
        except httpx.HTTPError as error:
            cause = f"{type(error).__name__}: {error}"
            raise TransientError(f"could not be reached ({cause})") from None
        if reply.status_code in RETRIED_STATUSES or reply.is_server_error:
            self._hold_back(url, retry_after(reply.headers.get("Retry-After", "")))
            raise TransientError(f"answered {reply.status_code} ({reply.text})")
        if not reply.is_success:
            raise self._api_error(url, reply)
        try:
            return read(reply.json())
        except ValueError:
            raise TransientError(f"answered with no JSON ({reply.text})") from None

    def _hold_back(self, url: str, seconds: float) -> None:
        if seconds > LONGEST_RETRY_AFTER:
            raise UserError(
                f"{url} asks for a wait of {seconds / 3600:.1f} hours. Run again then. {RESUME}"
            )
        self._quiet_until = max(self._quiet_until, time.monotonic() + seconds)

    def _api_error(self, url: str, reply: httpx.Response) -> UserError:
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
