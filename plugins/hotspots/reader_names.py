"""Functions' names as people read them."""

from __future__ import annotations

import functools
import os
import re
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

UNKNOWN = "(function not known)"
_NAMES = 4096  # how many are remembered
# What a compiler adds to the name of a function's part or copy, as in solve.constprop.0.
_COPY = r"\.(?:constprop|isra|part|cold|lto_priv|localalias|llvm|_omp_fn|omp_outlined)\b.*"
_RUST_SIGNS = {"LT": "<", "GT": ">", "RF": "&", "BP": "*", "LP": "(", "RP": ")", "C": ","}


def is_library(file: str) -> bool:
    """Whether Python code came with Python or with a package, and is not the user's own."""
    return not file or file.startswith("<frozen ") or "/lib/python3" in file or "-packages/" in file


def short_file(file: str) -> str:
    """Enough to find it by: a package's file from the package down, and any other by its name."""
    return file.rpartition("-packages/")[2] if "-packages/" in file else os.path.basename(file)


def short_library(file: str) -> str:
    """Without the version, and the tags that Python and wheels add."""
    name = os.path.basename(file)
    return re.sub(r"(-[0-9a-f]{8})*(\.(cpython|abi3)[^.]*)?\.so(\.\d+)*$", "", name) or name


@functools.cache
def _demangler() -> Callable[[str], str]:
    """The C++ library's own. Without one, names stay as the linker has them."""
    try:
        import ctypes

        library = ctypes.CDLL("libc++abi.dylib" if sys.platform == "darwin" else "libstdc++.so.6")
    except (ImportError, OSError):
        return str
    # The process's own `free`, which may be that of a preloaded allocator such as jemalloc.
    function, free = library["__cxa_demangle"], ctypes.CDLL(None).free
    function.restype = ctypes.c_void_p

    def demangle(name: str) -> str:
        if not (address := function(name.encode(), None, None, None)):
            return name
        plain = ctypes.string_at(address).decode(errors="backslashreplace")
        free(ctypes.c_void_p(address))
        return plain

    return demangle


def _without_rust(name: str) -> str:
    """Rust's names pass for C++'s, with a hash at the end and codes for signs."""

    def sign(code: re.Match[str]) -> str:
        return _RUST_SIGNS.get(code[1]) or chr(int(code[2], 16))

    if not (found := re.fullmatch(r"(.*)::h[0-9a-f]{16}", name)):
        return name
    codes = r"(?:(?<!\w)_)?\$(LT|GT|RF|BP|LP|RP|C|u([2-7][0-9a-f]))\$"
    return re.sub(codes, sign, found[1]).replace("..", "::")


def _without_cython(name: str) -> str:
    """Cython puts its length before each name of a module or class: 7sklearn_4tree_build."""
    found = re.match(r"(?:__pyx_fuse(?:_\d+)+)?__pyx_(?:f|pf|pw|gb)_(\d\w*)", name)
    if not found:
        return name
    rest, names = found[1], []
    while (length := re.match(r"\d{1,3}", rest)) and rest[(end := _end_of(length)) :][:1] == "_":
        names.append(rest[length.end() : end])
        rest = rest[end + 1 :]
    return ".".join([*names, rest.lstrip("0123456789")])


def _end_of(length: re.Match[str]) -> int:
    return length.end() + int(length[0])


@functools.lru_cache(_NAMES)
def native(name: str, file: str) -> str:
    """The whole name. One that was stripped from its library is given by its offset there."""
    if not name or name.startswith("+0x"):
        return os.path.basename(file) + name
    if name == "_init":  # it has no size, and the stubs for calls between libraries follow it
        return "(PLT)"
    name = re.sub(_COPY, "", name)
    if name.startswith("_Z"):
        name = _without_rust(_demangler()(name))
    return _without_cython(name)


def _outline(name: str, depth: int) -> str:
    """Without parameters, and with only the first argument of templates, down to this depth."""
    kept: list[str] = []
    shown = [True]  # for each open bracket: whether its text is kept
    for token in re.findall(r"operator(?:\(\)|<=>|->|[<>]+=?)|.", name):
        if token in ("(", "{", "["):
            shown.append(False)
        elif token == "<":
            shown.append(shown[-1] and len(shown) <= depth)
            kept += token * shown[-1]
        elif token in (")", "}", "]", ">") and len(shown) > 1:
            shown.pop()
            kept += ">" * (token == ">" and shown[-1] and len(shown) <= depth)
        elif token == "," and len(shown) > 1:
            shown[-1] = False
        elif shown[-1]:
            kept.append(token)
    return "".join(kept)


def _last_function(text: str) -> str:
    """The name of the function whose parameters the text ends in."""
    count = 1
    while count:
        text, count = re.subn(r"\([^()]*\)|<[^<>()]*>", "", text)
    found = re.search(r"(?:\b\w+::)?\b\w+$", text.removesuffix(" const"))
    return found[0] if found else ""


def _guess(mangled: str) -> str:
    """The C++ library refuses names over 1,024 bytes, which those of ATen's kernels often are."""
    words, at = [], 0
    while length := re.compile(r"(?<![ST])\d{1,3}(?=[A-Za-z]|_[A-Za-z_])").search(mangled, at):
        words.append(mangled[length.end() : (at := _end_of(length))])
    return next((word for word in words if "_kernel" in word), "::".join(words[:3]) or mangled)


@functools.lru_cache(_NAMES)
def short_native(name: str) -> str:
    """For the table. A Kokkos or ATen kernel goes by its lambda, or a template's argument."""
    if name.startswith("(") and "::" not in name:
        return name
    if name.startswith("_Z"):
        return _guess(name)
    name = name.replace("(anonymous namespace)::", "")
    if "::{lambda" in name and (owner := _last_function(name.partition("::{lambda")[0])):
        return f"lambda in {owner}"
    text = _outline(name, depth=1)
    text = re.sub(r"::operator\(\)| const\b|::(?=::|[ >]|$)| +(?=>)", "", text)
    text = re.sub(r"\b(?:\w+(?:::|\.))+(?=\w+(?:::|\.)\w)", "", text)
    text = re.sub(
        r"^(?:[\w:*&]+ )+(?=[\w:~]+(?:<|$))", "", text.strip()
    )  # the type that it returns
    return text or name
