"""What the memory tool prints below the table."""

from __future__ import annotations

from pyroctx.plugins.memory.reader_file import OUTSIDE, Data
from pyroctx.reports import Figure

_PROCESSES, _HOSTS, _PATHS = 3, 3, 5
_LONGEST_NAME = 100

size = Figure("bytes").text


def _joined(path: list[str]) -> str:
    text = "/".join(path)
    return text if len(text) <= _LONGEST_NAME else "..." + text[3 - _LONGEST_NAME :]


def _line(nbytes: int, text: str) -> str:
    return f"    {size(nbytes):>10}  {text}"


def _holder_lines(total: int, holders: list[Data]) -> list[str]:
    shown = [(each["bytes"], _joined(each["path"])) for each in holders[:_PATHS]]
    if len(holders) > len(shown):
        shown.append((total - sum(nbytes for nbytes, _ in shown), "(other paths)"))
    return [_line(*each) for each in shown]


def _block_lines(total: int, blocks: list[Data]) -> list[str]:
    shown = [
        (
            each["bytes"],
            (each["name"][:_LONGEST_NAME] or "(no name)")
            + f" ({each['blocks']:,} blocks)" * (each["blocks"] > 1),
        )
        for each in blocks[:_PATHS]
    ]
    if len(blocks) > len(shown):
        shown.append((total - sum(nbytes for nbytes, _ in shown), "(other names)"))
    return [_line(nbytes, f"{nbytes / total:4.0%}  {name}") for nbytes, name in shown]


def _space_lines(name: str, space: Data, end: str) -> list[str]:
    lines = [
        f"  {name}: {size(space['allocated_bytes'])} in {space['allocations']:,} allocation(s);"
        f" peak {size(space['peak_bytes'])} after {space['peak_seconds']:,.2f} s, held by",
        *_holder_lines(space["peak_bytes"], space["held_at_peak"]),
    ]
    if space["held_bytes"]:
        lines.append(f"  {name}: {size(space['held_bytes'])} held {end} by")
        lines += _holder_lines(space["held_bytes"], space["held_at_end"])
    if space["blocks_at_peak"] and space["peak_bytes"]:
        lines.append(f"  {name}: the blocks at the peak, by name")
        lines += _block_lines(space["peak_bytes"], space["blocks_at_peak"])
    return lines


def _failure_lines(failure: Data) -> list[str]:
    times = f" {failure['count']:,} times, last" * (failure["count"] > 1)
    holders = failure["held_by"]
    lines = [
        f"  {failure['space'][:_LONGEST_NAME]} ran out of memory{times} after"
        f" {failure['seconds']:,.2f} s: {_joined(failure['path'])} asked for"
        f" {size(failure['requested_bytes'])}, with {size(failure['held_bytes'])} tracked"
        + ", held by"
        * bool(holders),
        *_holder_lines(failure["held_bytes"], holders),
    ]
    if len(holders) > _PATHS and failure["held_by_alike"]:
        lines.append("  The same, with numbered paths added up:")
        lines += [
            _line(each["bytes"], f"{_joined(each['path'])} ({each['paths']:,} paths)")
            for each in failure["held_by_alike"][:_PATHS]
        ]
    if failure["space"].startswith("cuda:") and [each["path"] for each in holders] == [[OUTSIDE]]:
        lines.append("  `pyroctx run --instrument torch` would show the modules that held it.")
    return lines


def _process_lines(process: Data, named: bool) -> list[str]:
    who = f" of rank {process['rank']}, process {process['pid']} on {process['host']}" * named
    end = "at exit" if process["state"] == "finished" else "at its last event"
    peak, now = process["resident_peak_bytes"], process["resident_bytes"]
    unknown = "resident unknown"
    most = f"{'at least ' * (now is None)}{size(peak)} resident" if peak else unknown
    last = f"{size(now)} resident" if now else unknown
    if now and process["state"] != "finished" and process["resident_seconds"] is not None:
        last += f" when last read, after {process['resident_seconds']:,.2f} s"
    lines = [
        f"memory{who}: high-water mark {size(process['peak_bytes'])} tracked, {most};"
        f" {end} {size(process['held_bytes'])} tracked, {last}"
    ]
    when = "open when it was killed" if process["state"] == "killed" else "open"
    lines += [f"  {when}: {_joined(path)}" for path in process["open"][:_PATHS]]
    if len(process["open"]) > _PATHS:
        lines.append(f"  {when}: more paths, which `pyroctx report --format json` lists")
    for failure in process["out_of_memory"]:
        lines += _failure_lines(failure)
    for name, space in process["spaces"].items():
        lines += _space_lines(name[:_LONGEST_NAME], space, end)
    return lines


def _host_line(name: str, host: Data) -> str:
    who = f"{host['process_count']:,} process(es)"
    who += f" of {host['rank_count']:,} ranks" * (host["rank_count"] > 1)
    tracked = [
        f"{size(nbytes)} in {space[:_LONGEST_NAME]}"
        for space, nbytes in list(host["spaces"].items())[:_PATHS]
    ]
    resident = host["resident_peak_bytes"]
    return (
        f"  {name}, {who}: "
        + (f"at most {size(resident)} resident" if resident else "resident unknown")
        + f"; at most {size(host['peak_bytes'])} tracked"
        + f" ({', '.join(tracked)})" * (len(tracked) > 1)
    )


def lines(processes: list[Data], count: int, hosts: dict[str, Data]) -> list[str]:
    """`processes` and `hosts` come with the most important first. `count` is of all processes."""
    found = [line for each in processes[:_PROCESSES] for line in _process_lines(each, count > 1)]
    if count > _PROCESSES:
        found.append(f"memory: {count - _PROCESSES:,} more process(es) not shown.")
    if any(host["process_count"] > 1 for host in hosts.values()):
        found.append("memory of each host, as an upper bound (the sum of its processes' peaks):")
        found += [_host_line(*each) for each in list(hosts.items())[:_HOSTS]]
        if len(hosts) > _HOSTS:
            found.append(f"  {len(hosts) - _HOSTS:,} more host(s) with less.")
    return found
