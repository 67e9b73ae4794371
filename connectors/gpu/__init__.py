"""GPUs as a source of events. cupti/ and event_pairs/ measure, and both call driver/."""

from pyroctx.connectors.gpu.source import GpuSource

__all__ = ["GpuSource"]
