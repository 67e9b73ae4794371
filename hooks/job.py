"""Which run this process belongs to, and its place in it."""

import json
import os
import secrets
import time
from dataclasses import dataclass

from pyroctx.hooks import variables

# How the first process tells its descendants. Not for users, hence the underscore.
_INHERITED = "_PYROCTX_RUN"


@dataclass(frozen=True)
class Place:
    folder: str
    base: str  # relative paths in the selection start here, wherever a child has moved
    first: bool  # whether this process prints the warnings and the table
    rank: int = 0
    ranks: int | None = None  # how many the launcher started; None without one

    def about(self) -> dict[str, object]:
        """What each file says of the process that wrote it."""
        return {"host": os.uname().nodename, "rank": self.rank, "ranks": self.ranks}


def output_folder() -> str:
    return os.path.abspath(os.path.expanduser(variables.get(variables.OUTPUT) or "pyroctx-out"))


def new_place(output: str) -> Place:
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(4)}"
    return Place(os.path.join(output, name), os.getcwd(), first=True)


def join() -> Place:
    """Join the run of the process that started this one, or else begin one."""
    output = variables.get(variables.OUTPUT)
    inherited = json.loads(os.environ.get(_INHERITED, "{}"))
    if inherited.get("output") == output:
        return Place(inherited["folder"], inherited["base"], first=False)
    place = new_place(output_folder())
    os.environ[_INHERITED] = json.dumps(
        {"output": output, "folder": place.folder, "base": place.base}
    )
    return place
