"""Starts the server, having first refused all that can be refused without a model."""

import ipaddress
import os
import socket
from contextlib import closing
from importlib.util import find_spec

from rl.cli.serving.model import open_model
from rl.cli.serving.scheduler import Scheduler
from rl.core.console import say, warn
from rl.core.extras import how_to_install
from rl.core.types import UserError
from rl.study.recipes.recipe import Recipe


def _key(name: str | None) -> str | None:
    if not name:
        return None
    if not (key := os.environ.get(name, "").strip()):
        raise UserError(f"serve.key_env is {name}, which is empty. Export the key in it.")
    return key


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise UserError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. "
            "Choose another --port, or check serve.host."
        ) from None


def serve(recipe: Recipe, port: int) -> None:
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise UserError(f"The server needs the serve extra. {how_to_install('serve')}.")
    from rl.cli.serving.api import Api, make_app
    from rl.cli.serving.shutdown import GracefulServer

    settings, key = recipe.serve, _key(recipe.serve.key_env)
    name = settings.name or recipe.model
    with _listen(settings.host, port) as listening, open_model(recipe) as harness:
        host, port = listening.getsockname()[:2]
        if not (key or ipaddress.ip_address(host).is_loopback):
            warn(f"Anyone who can reach {host} can use the model. Set serve.key_env.")
        with closing(Scheduler(harness, settings.batch)) as scheduler:
            server = GracefulServer(make_app(Api(scheduler, name, settings), key), scheduler)
            say(f"Serving the model {name}. Ctrl-C stops.")
            print(f"http://{f'[{host}]' if ':' in host else host}:{port}/v1", flush=True)
            # A server that can only fail should end, so that whatever watches it starts another.
            scheduler.on_loss = lambda: setattr(server, "should_exit", True)
            server.run([listening])
            if scheduler.lost:
                raise scheduler.lost
