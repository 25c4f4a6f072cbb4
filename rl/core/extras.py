"""How to install one of the package's extras, for the messages that ask for one."""

import shlex
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]


def how_to_install(extra: str) -> str:
    """Returns a sentence, with no full stop, whose command installs into the running environment.

    It never names the package, as no index has it, and pip could find another of that name.
    """
    script = CHECKOUT / "scripts" / "install"
    if Path(sys.prefix).resolve() == (CHECKOUT / ".venv").resolve() and script.is_file():
        return f"Run `{shlex.quote(str(script))} {extra}`"
    return f"Run `pip install '.[{extra}]'` in a checkout of rlvr-lab"
