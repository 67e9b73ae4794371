"""List the installed tools: origin, options, and whether each can run here."""

import argparse
import inspect

from pyroctx.hooks import ConfigError, Unavailable
from pyroctx.support.terminal import printable


def configure(parser: argparse.ArgumentParser) -> None:
    pass


def _describe(name: str) -> list[str]:
    from pyroctx.hooks.loading import options, selection, tool

    lines = []
    try:
        [selected] = selection.select([name], "pyroctx tools")
        lines = (inspect.getdoc(selected.plugin) or "").splitlines()[:1]
        for key, option in (options.declared(selected) or {}).items():
            choices = f"{', '.join(option.choices)}; " if option.choices else ""
            default = int(option.default) if isinstance(option.default, bool) else option.default
            default = "unset" if default in (None, "") else default
            lines.append(
                f"{options.variable(name, key)}: {option.help} ({choices}default {default})"
            )
        tool.Tool(selected)
    except (ConfigError, Unavailable) as error:
        return [*lines, f"cannot run here: {error}"]
    return [*lines, "can run here"]


def run(arguments: argparse.Namespace) -> int:
    from pyroctx.hooks.loading import filters, selection

    for name, point in selection.installed().items():
        origin = f"{point.dist.name} {point.dist.version}, " if point.dist else ""
        print(printable(f"{name}  ({origin}{point.value})"))
        for line in _describe(name):
            print("    " + printable(line))
    print("\nEvery tool also has these. Without <TOOL>_, they apply to all tools.")
    for key, option in filters.OPTIONS.items():
        print(f"    PYROCTX_<TOOL>_{key.upper()}: {option.help}")
    return 0
