"""Making the programs that this process starts load a library of ours."""

import os


def _appended(variable: str, entry: str) -> str:
    entries = os.environ.get(variable, "")
    return entries if entry in entries else f"{entries}:{entry}".removeprefix(":")


def variables(library: str) -> dict[str, str]:
    """Those to set. Empty if the path has a space or a colon, which LD_PRELOAD cannot hold."""
    if " " in library or ":" in library:
        return {}
    return {
        "LD_PRELOAD": _appended("LD_PRELOAD", library),
        # AddressSanitizer refuses to run after any preload, though ours replace no function.
        "ASAN_OPTIONS": _appended("ASAN_OPTIONS", "verify_asan_link_order=0"),
    }
