"""The functions of connectors/numba/marks.c for the pure-Python build, compiled by LLVM.

Push and pop only count, for each thread, so they need no GIL. Python is asked for its own levels
only where the compiled code uses a level, and it takes the pops that have no compiled push.
"""

import ctypes

from llvmlite import binding, ir

from pyroctx.hooks import _bus

_INT, _WORD, _VOID = ir.IntType(32), ir.IntType(64), ir.VoidType()
_TEXT = [ir.IntType(8).as_pointer(), _WORD, _INT]


def _pop_in_python() -> int:
    """Negative, to tell it from a count."""
    return -2 - _bus.range_pop()


def _level(returned: int) -> int:
    if returned < 0:
        return -2 - returned
    _bus.range_push("")
    return returned + _bus.range_pop()


_POP_IN_PYTHON = ctypes.CFUNCTYPE(ctypes.c_int)(_pop_in_python)
_LEVEL = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(_level)


def _new_key() -> int:
    """For Python's thread-specific storage, which works on every system. It holds the count."""
    key: int = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_tss_alloc", ctypes.pythonapi))()
    if ctypes.pythonapi.PyThread_tss_create(ctypes.c_void_p(key)):
        raise OSError("no thread-specific storage is left")
    return key


def _module() -> ir.Module:
    module, key = ir.Module(), _WORD(_new_key())

    def define(name: str, result: ir.Type, parameters: list[ir.Type]) -> ir.IRBuilder:
        signature = ir.FunctionType(result, parameters)
        function = ir.Function(module, signature, f"pyroctx_numba_{name}")
        return ir.IRBuilder(function.append_basic_block())

    def call(body: ir.IRBuilder, function: object, result: ir.Type, *values: ir.Value) -> ir.Value:
        signature = ir.FunctionType(result, [each.type for each in values])
        address = ctypes.cast(function, ctypes.c_void_p).value  # type: ignore[arg-type]
        return body.call(body.inttoptr(_WORD(address), signature.as_pointer()), values)

    get, put = ctypes.pythonapi.PyThread_tss_get, ctypes.pythonapi.PyThread_tss_set

    body = define("push", _INT, _TEXT)
    pushes = call(body, get, _WORD, key)
    call(body, put, _INT, key, body.add(pushes, _WORD(1)))
    body.ret(body.trunc(pushes, _INT))

    body = define("pop", _INT, [])
    pushes = call(body, get, _WORD, key)
    with body.if_then(body.icmp_unsigned("==", pushes, _WORD(0))):
        body.ret(call(body, _POP_IN_PYTHON, _INT))
    pushes = body.sub(pushes, _WORD(1))
    call(body, put, _INT, key, pushes)
    body.ret(body.trunc(pushes, _INT))

    body = define("level", _INT, [_INT])
    body.ret(call(body, _LEVEL, _INT, *body.function.args))

    define("mark", _VOID, _TEXT).ret_void()
    define("count", _VOID, [*_TEXT, ir.DoubleType()]).ret_void()
    return module


def addresses(names: list[str]) -> dict[str, int]:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine()
    engine = binding.create_mcjit_compiler(binding.parse_assembly(str(_module())), machine)
    engine.finalize_object()
    found = {name: engine.get_function_address(name) for name in names}
    engine.detach()  # so that it is never freed
    return found
