"""Parallel dispatch."""

from pyroctx.hooks import _bus


def fence(name: str = "fence", device: int | str | None = None) -> None:
    """Mark a wait for earlier kernels."""
    with _bus.fence_scope(name, device):
        pass
