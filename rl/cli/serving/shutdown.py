"""How the server stops: requests get a while to finish, and the rest are told to try again."""

import asyncio
import logging
import socket

import uvicorn
from fastapi import FastAPI

from rl.cli.serving.scheduler import Scheduler

SECONDS_TO_FINISH = 5.0
SECONDS_TO_REPLY = 2  # after which a client that neither sends nor reads is cut off


def _is_no_cancellation(record: logging.LogRecord) -> bool:
    """uvicorn logs a traceback for each request that it has itself cut off."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))


class GracefulServer(uvicorn.Server):
    def __init__(self, app: FastAPI, scheduler: Scheduler):
        patience = int(SECONDS_TO_FINISH) + SECONDS_TO_REPLY
        config = uvicorn.Config(
            app, lifespan="off", log_level="warning", timeout_graceful_shutdown=patience
        )
        super().__init__(config)
        logging.getLogger("uvicorn.error").addFilter(_is_no_cancellation)
        self.scheduler = scheduler

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().call_later(SECONDS_TO_FINISH, self.scheduler.abandon)
        await super().shutdown(sockets)
