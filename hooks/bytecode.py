"""Probes for Python 3.11, which can report the calls of all functions or of none.

A probed function gets a code object of two halves: its own bytecode, and a copy that fires the
probe at each entry and exit. The first instruction jumps to the copy, but `co_code` shows it
unchanged. So whatever reads, compiles or pickles bytecode (torch.compile, Numba, cloudpickle) finds
the plain function followed by dead code, and offsets in tracebacks are still true.

Tools load this as they start, so it imports nothing. The extension calls it (python/rewriting.c).
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import CodeType

# Python 3.11's opcodes.
_CACHE, _POP_TOP, _NOP, _RETURN, _YIELD, _LOAD_CONST, _JUMP_FORWARD = 0, 1, 9, 83, 86, 100, 110
_RERAISE, _COPY, _BINARY_OP, _SEND, _EXTENDED_ARG, _RESUME = 119, 120, 122, 123, 144, 151
_DIRECTIONS = {
    **dict.fromkeys((93, 110, 111, 112, 114, 115, 123, 128, 129), 1),
    **dict.fromkeys((134, 140, 173, 174, 175, 176), -1),
}
_SUSPENDS = 0x20 | 0x80 | 0x200  # the flags of a generator, a coroutine and an async generator
_AFTER_AWAIT = 3  # RESUME's argument

# Applied to the probe, as python/rewriting.c defines them: +, - and ~, and &, | and ^ with itself.
_START, _END, _RESUMED = (bytes([op, 0]) for op in (10, 11, 15))
_AWAITS, _YIELDS, _AFTER_YIELD = (
    bytes([_COPY, 1, _BINARY_OP, operator, _CACHE, 0]) for operator in (1, 7, 12)
)
_STACK_NEEDED = 3

Position = tuple[int | None, int | None, int | None, int | None]
_NOWHERE: Position = (None, None, None, None)


class _Label:
    """A place in the copy. Offsets and sizes are in units of two bytes."""

    __slots__ = ("offset",)
    offset: int


Handler = tuple[_Label, int]  # and its stack depth, shifted left over the bit that keeps `lasti`


class _Piece(_Label):
    """Bytecode with one position and one handler. A jump is a piece of its own."""

    __slots__ = ("data", "handler", "position", "target")

    def __init__(
        self, data: bytes, position: Position, handler: Handler | None, target: _Label | None = None
    ) -> None:
        self.data = data
        self.position = position
        self.handler = handler
        self.target = target


def _instruction(op: int, argument: int, least: int = 1) -> bytes:
    digits = argument.to_bytes(max(least, (argument.bit_length() + 7) // 8))
    return bytes(
        [*(each for high in digits[:-1] for each in (_EXTENDED_ARG, high)), op, digits[-1]]
    )


def _instructions(raw: bytes) -> "Iterator[tuple[int, int, int, int]]":
    """The start, end, opcode and argument of each, with its prefixes and its caches."""
    ops = raw[::2]
    start = argument = 0
    while start < len(ops):
        end = start
        while ops[end] == _EXTENDED_ARG:
            argument = (argument | raw[2 * end + 1]) << 8
            end += 1
        op, argument = ops[end], argument | raw[2 * end + 1]
        end += 1
        while end < len(ops) and ops[end] == _CACHE:
            end += 1
        yield start, end, op, argument
        start, argument = end, 0


def _handlers(table: bytes) -> "Iterator[tuple[int, int, int, int]]":
    """The start, size, target and depth of each entry of an exception table."""
    numbers = [0]
    for byte in table:
        numbers[-1] = numbers[-1] << 6 | byte & 63
        if not byte & 64:
            numbers.append(0)
    return zip(numbers[::4], numbers[1::4], numbers[2::4], numbers[3::4], strict=False)


class _Copy:
    def __init__(self, code: "CodeType") -> None:
        self.pieces: list[_Piece] = []
        self._code = code
        self._load_probe = _instruction(_LOAD_CONST, len(code.co_consts))
        self._labels: dict[int, _Label] = {}  # by offset in the original
        self._starts: dict[int, int] = {}  # from there to an index into the pieces
        self._unwind = _Label()  # where an exception leaves the frame

    def _label(self, offset: int) -> _Label:
        return self._labels.setdefault(offset, _Label())

    def _fire(self, operator: bytes) -> bytes:
        return self._load_probe + operator + bytes([_POP_TOP, 0])

    def build(self) -> None:
        code, raw, add = self._code, self._code.co_code, self.pieces.append
        positions = list(code.co_positions())
        handlers: dict[int, Handler] = {}
        # A throw into a suspended frame runs no RESUME: it lands in a handler, or after a SEND.
        landings = set()
        for first, size, goal, depth in _handlers(code.co_exceptiontable):
            handlers |= dict.fromkeys(range(first, first + size), (self._label(goal), depth))
            landings.add(goal)
        suspends = code.co_flags & _SUSPENDS
        outermost = None
        for start, end, op, argument in _instructions(raw):
            where = positions[start], handlers.get(start, outermost)
            self._starts[start] = len(self.pieces)
            if suspends and start in landings:
                add(_Piece(self._fire(_RESUMED), *where))
            if op in _DIRECTIONS:
                target = self._label(end + _DIRECTIONS[op] * argument)
                add(_Piece(bytes([op, 0]), *where, target))
                if op == _SEND:
                    landings.add(end + argument)
                    self._wait(raw[2 * end + 3] == _AFTER_AWAIT, target, *where)
                continue
            if op == _RETURN or (op == _YIELD and raw[2 * end + 1] < 2):
                add(_Piece(self._fire(_END if op == _RETURN else _YIELDS), *where))
            add(_Piece(raw[2 * start : 2 * end], *where))
            if op == _RESUME:
                outermost = self._unwind, 1
                fired = self._fire((_START, _AFTER_YIELD, _AFTER_YIELD, _RESUMED)[argument])
                # On the line of the `def`, it would give a debugger one more step.
                add(
                    _Piece(
                        fired, positions[start if argument else end], handlers.get(start, outermost)
                    )
                )
        unwind = (self._fire(_RESUMED) if suspends else b"") + self._fire(_END)
        add(_Piece(unwind + bytes([_RERAISE, 1]), _NOWHERE, None))

    def _wait(self, awaits: bool, done: _Label, at: Position, handler: Handler | None) -> None:
        """Before the yield of a SEND. throw() takes its way out from the instruction before that
        yield, so a second SEND stands there, which never runs."""
        skip = bytes([_JUMP_FORWARD, 1])
        self.pieces.append(_Piece(self._fire(_AWAITS if awaits else _YIELDS) + skip, at, handler))
        self.pieces.append(_Piece(bytes([_SEND, 0]), at, handler, done))

    def lay_out(self, first: int) -> None:
        """Jumps grow until all reach their targets."""
        jumps = [(piece, piece.target) for piece in self.pieces if piece.target]
        grown = True
        while grown:
            offset, grown = first, False
            for piece in self.pieces:
                piece.offset = offset
                offset += len(piece.data) // 2
            for original, label in self._labels.items():
                label.offset = self.pieces[self._starts[original]].offset
            self._unwind.offset = self.pieces[-1].offset
            for piece, target in jumps:
                size = len(piece.data) // 2
                distance = abs(target.offset - piece.offset - size)
                piece.data = _instruction(piece.data[-2], distance, least=size)
                grown |= len(piece.data) > 2 * size


def _exception_table(pieces: list[_Piece]) -> bytearray:
    table = bytearray()
    edges = [i for i in range(len(pieces)) if not i or pieces[i].handler != pieces[i - 1].handler]
    for begin, end in zip(edges, [*edges[1:], len(pieces)], strict=True):
        covered, first = pieces[begin:end], len(table)
        if not (handler := covered[0].handler):
            continue
        size = sum(len(piece.data) for piece in covered) // 2
        for number in (covered[0].offset, size, handler[0].offset, handler[1]):
            shifts = range((number.bit_length() - 1) // 6 * 6, 0, -6)
            table += bytes([*(64 | number >> shift & 63 for shift in shifts), number & 63])
        table[first] |= 128
    return table


def _line_table(pieces: list[_Piece], previous: int) -> bytearray:
    """In the long form of CPython's Objects/locations.md, which can hold any position."""
    table = bytearray()
    for piece in pieces:
        line, last_line, column, last_column = piece.position
        for left in range(len(piece.data) // 2, 0, -8):
            if line is None:
                table.append(0xF8 | min(left, 8) - 1)
                continue
            table.append(0xF0 | min(left, 8) - 1)
            step, previous = line - previous, line
            for number in (
                -step << 1 | 1 if step < 0 else step << 1,
                (last_line or line) - line,
                0 if column is None else column + 1,
                0 if last_column is None else last_column + 1,
            ):
                while number > 63:
                    table.append(64 | number & 63)
                    number >>= 6
                table.append(number)
    return table


def _both_halves(code: "CodeType") -> tuple[bytes, bytes, bytes, bytes]:
    """The bytecode to run, the bytecode to show, the exception table and the line table."""
    plain = code.co_code
    size = len(plain) // 2
    copy = _Copy(code)
    copy.build()
    copy.lay_out(size)
    probed = b"".join(piece.data for piece in copy.pieces)
    width = len(_instruction(0, size)) // 2
    jump = _instruction(_JUMP_FORWARD, size - width, least=width)
    lines = [line for _, _, line in code.co_lines() if line is not None]
    return (
        # Python takes a frame to begin at its first RESUME, so none may stay in this half.
        jump + bytes([_NOP, 0]) * (size - width) + probed,
        plain + probed,
        code.co_exceptiontable + _exception_table(copy.pieces),
        code.co_linetable + _line_table(copy.pieces, lines[-1] if lines else code.co_firstlineno),
    )


# A closure that is marked under ever new names has the same bytecode each time.
_recent: dict[object, tuple[bytes, bytes, bytes, bytes]] = {}


def rewrite(code: "CodeType", probe: object) -> "tuple[CodeType, bytes]":
    """Code that fires the probe, and what its `co_code` is to show."""
    tables = code.co_code, code.co_exceptiontable, code.co_linetable
    key = *tables, len(code.co_consts), code.co_flags
    if not (halves := _recent.get(key)):
        if len(_recent) >= 64:
            _recent.clear()
        halves = _recent[key] = _both_halves(code)
    run, shown, handlers, lines = halves
    made = code.replace(
        co_code=run,
        co_consts=(*code.co_consts, probe),
        co_stacksize=code.co_stacksize + _STACK_NEEDED,
        co_exceptiontable=handlers,
        co_linetable=lines,
    )
    return made, shown
