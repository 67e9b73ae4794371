"""Quoting somebody else's exception in a message of ours."""


def cause_of(error: BaseException) -> str:
    """Its type and text, with no full stop, so that the sentence can go on."""
    return f"{type(error).__name__}: {error}".removesuffix(": ").rstrip(".")
