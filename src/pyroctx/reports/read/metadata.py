"""The metadata of a run, merged from that of its files."""

from pyroctx.reports.read.files import File


class Metadata:
    """Fills the dict `into`. Where ranks declare different values, the lowest rank's wins."""

    def __init__(self, into: dict[str, str]) -> None:
        self._values = into
        self._ranks: dict[str, int] = {}

    def add(self, file: File) -> None:
        for key, value in file.metadata.items():
            if file.rank < self._ranks.get(key, file.rank + 1):
                self._values[key], self._ranks[key] = value, file.rank
