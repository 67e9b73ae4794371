"""What every web page has: one file that needs no network, its look, and the shared scripts."""

import functools
import json
from collections.abc import Mapping, Sequence
from typing import TextIO

import jinja2

from pyroctx.support.terminal import printable

_SCRIPTS = ("dom.js", "theme.js", "units.js", "labels.js", "tooltip.js", "paths.js")


@functools.cache
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["printable"] = printable
    return environment.get_template(name)


def _source(name: str) -> str:
    from importlib.resources import files

    return files(__package__).joinpath("templates", name).read_text(encoding="utf-8")


def write(
    stream: TextIO,
    *,
    title: str,
    summary: str,
    data: Mapping[str, object],
    scripts: Sequence[str],
    styles: Sequence[str] = (),
    notes: Sequence[str] = (),
    facts: Mapping[str, str] | None = None,
) -> None:
    """`scripts` and `styles` are files in templates/. The scripts run in order, and read `data`.

    Names in `data` should have passed through `printable`. It cannot hold NaN or an infinity.
    """
    text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    # So that no name can end the script element, or start a comment in it.
    text = text.replace("<", "\\u003c").replace(">", "\\u003e")
    page = template("shell.html").generate(
        title=title,
        summary=summary,
        notes=notes,
        facts=facts,
        data=text,
        styles=map(_source, ("shell.css", *styles)),
        scripts=map(_source, (*_SCRIPTS, *scripts)),
    )
    stream.writelines(page)
