"""What this folder adds to the core."""


def register() -> None:
    pass
