"""`python -m rl` is the `rlvr` command. Each rank of `rlvr launch` starts here."""

import sys
from pathlib import Path

# Python puts the current folder first on the path, where a user's `tokenize.py` or `datasets.py`
# would stand in for the library of that name. The `rlvr` command does not look there either.
if not sys.flags.safe_path and sys.path[0] == str(Path.cwd()):
    del sys.path[0]

from rl.cli.main import main

main()
