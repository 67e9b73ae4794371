"""A C++ kernel's name in a few words. ATen's, CUB's, Thrust's and rocPRIM's fill a page."""

import functools
import re

_SHORT = 32  # a name that is no longer than this keeps its template arguments
_LONGEST_READ = 4000
_OPERATIONS = 2
_NAMESPACES = re.compile(r"(?:\b\w+|\(anonymous namespace\))::")
_INNERMOST = re.compile(r"\([^(){}]*\)|\{[^(){}]*\}")
_NEXT_WORD = re.compile(r"N?(?:S\d?_)?(\d{1,4})")  # each word follows its length
# An integer type is as likely to be an index's.
_ELEMENTS = re.compile(r"float|double|_*[Hh]alf|BFloat16|__nv_bfloat16|complex")
# What says nothing of the work: the language's words, and the libraries' tuning and glue.
_GLUE = re.compile(
    r"void|const|unsigned|signed|bool|char|short|int|long|true|false|operator|auto"
    r"|array|tuple|pair|type|enable_if"
    r"|_*identity.*|use_default|.*policy.*|.*_iterator|.*config.*|.*_t|.*_tag|tag|.*traits"
    r"|NullType|OpaqueType|empty_type|.*TileState|.*scan_state|.*Metadata|.*_wrapper|wrapped_.*"
    r"|gpu_kernel_impl.*|ReduceOp|[AB]?(Unary|Binary|Ternary|Pointwise)(Op\w*)?Functor"
    r"|.*OffsetCalculator|.*Without?Cast|Cuda|HIP|ParallelForAgent|for_each_f|pointer|device_ptr"
    r"|cublas.*",
    re.IGNORECASE,
)
# Kernels that run whatever their arguments name, which should then stand first.
_LAUNCHERS = re.compile(
    r".*elementwise.*|reduce_kernel|multi_tensor_apply_kernel|Kernel2?|device_kernel|_kernel_agent"
    r"|static_kernel|trampoline_kernel|parallel_for_kernel|(cuda|hip)_parallel_launch.*"
)


def _without_brackets(name: str) -> str:
    """Parameters, casts and lambdas."""
    count = 1
    while count:
        name, count = _INNERMOST.subn("", name)
    return name


def _last_word(name: str, at: int) -> tuple[str, int]:
    """The last word of the mangled name at `at`, such as `b` in `N1a1b`, and where it ends."""
    word = ""
    while length := _NEXT_WORD.match(name, at):
        at = length.end() + int(length[1])
        word = name[length.end() : at]
    return word, at


def _short_mangled(name: str) -> str:
    """The C++ runtime does not demangle a name of over 1,024 characters, as CUTLASS's are."""
    kernel, end = _last_word(name, len("_Z"))
    operation = _last_word(name, end + 1)[0] if name[end : end + 1] == "I" else ""
    if operation and _LAUNCHERS.fullmatch(kernel):
        return f"{operation} in {kernel}"
    return kernel or name


@functools.lru_cache(1024)
def short(name: str) -> str:
    """The kernel, the operation that it was built for, and the type of its elements."""
    if name.startswith("_Z"):
        return _short_mangled(name)
    if not name.endswith(")"):
        return name
    plain = _without_brackets(_NAMESPACES.sub("", name[:_LONGEST_READ])).removeprefix("void ")
    if len(plain) <= _SHORT or "<" not in plain:
        return plain.strip() or name
    # A return type such as enable_if<...>::type stands before the kernel.
    plain = re.sub(r"^enable_if<.*?>::type ", "", plain)
    kernel, _, arguments = plain.partition("<")
    words = list(dict.fromkeys(re.findall(r"\b[A-Za-z_]\w*", arguments)))
    element = [word for word in words if _ELEMENTS.fullmatch(word)][:1]
    operations = [
        word for word in words if not (_GLUE.fullmatch(word) or _ELEMENTS.fullmatch(word))
    ]
    if operations and _LAUNCHERS.fullmatch(kernel):
        return f"{_joined(operations[0], operations[1:_OPERATIONS] + element)} in {kernel}"
    return _joined(kernel, operations[:_OPERATIONS] + element)


def _joined(name: str, arguments: list[str]) -> str:
    return f"{name}<{', '.join(arguments)}>" if arguments else name
