"""List the installed tools: origin, options, and whether each can run here."""

import argparse
import inspect

from pyroctx.hooks import ConfigError, Option, Unavailable, build
from pyroctx.support.terminal import printable


def configure(parser: argparse.ArgumentParser) -> None:
    pass


def _describe(name: str) -> list[str]:
    from pyroctx.hooks.loading import options, selection, sources, tool

    lines = []
    try:
        [selected] = selection.select([name], "pyroctx tools")
        lines = (inspect.getdoc(selected.plugin) or "").splitlines()[:1]
        its_sources = [*map(sources.select, sources.asked_by(selected.plugin, always=False))]
        if its_sources:
            lines.append(f"sources: {', '.join(each.name for each in its_sources)}")
        by_variable = {
            options.variable(each.name, key): option
            for each in [selected, *its_sources]
            for key, option in (options.declared(each) or {}).items()
        }
        lines += (f"{variable}: {_about(option)}" for variable, option in by_variable.items())
        tool.Tool(selected)
        for each in its_sources:
            sources.Source(each)
    except (ConfigError, Unavailable) as error:
        return [*lines, f"cannot run here: {error}"]
    return [*lines, "can run here"]


def _about(option: Option) -> str:
    choices = f"{', '.join(option.choices)}; " if option.choices else ""
    default = int(option.default) if isinstance(option.default, bool) else option.default
    return f"{option.help} ({choices}default {'unset' if default in (None, '') else default})"


def run(arguments: argparse.Namespace) -> int:
    build.require_c("tools")
    from pyroctx.hooks.loading import filters
    from pyroctx.support import entry_points

    for name, point in entry_points.installed("tools").items():
        print(printable(f"{name}  ({', '.join(filter(None, [point.origin, point.value]))})"))
        for line in _describe(name):
            print("    " + printable(line))
    print()
    for group in ("sources", "readers", "exporters"):
        print(printable(f"Installed {group}: {', '.join(entry_points.installed(group))}."))
    print("\nEvery tool also has these. Without <TOOL>_, they apply to all tools.")
    for key, option in filters.OPTIONS.items():
        print(f"    PYROCTX_<TOOL>_{key.upper()}: {option.help}")
    return 0
