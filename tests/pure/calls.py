"""Calls the API with good and bad arguments, and prints each result or error."""

import decimal
import enum
import fractions
import functools
import inspect
import itertools
import pickle

import numpy as np

import pyroctx
from pyroctx import kernel, region


class Text(str):
    def __str__(self):
        return "another text"


class Index:
    def __index__(self):
        return 3


class Tensor(Index):
    shape = ()


class Liar:
    __class__ = str


class Mute:
    def __str__(self):
        raise KeyError("no text")


class Colour(enum.IntEnum):
    RED = 1


VALUES = [
    *("a", "", "é\0\udc80", Text("for"), "scan", np.str_("a"), b"a", None, True, Liar(), Mute()),
    *(0, -1, 2**32 - 2, 2**32 - 1, 2**64 - 1, 2**64, 1.5, float("nan"), 1j, [1], Colour.RED),
    *(Index(), Tensor(), int, decimal.Decimal(1), fractions.Fraction(1), np.int8(-1), np.True_),
    *(np.uint64(7), np.float16(1), np.complex64(1), np.timedelta64(1), np.ones(()), np.arange(2)),
]
GOOD = {
    "region": {"name": "a"},
    "kernel": {"name": "a", "kind": "for", "device": None},
    "range_push": {"name": "a"},
    "range_pop": {},
    "range_start": {"name": "a"},
    "range_stop": {"range_id": 1},
    "mark": {"name": "a"},
    "count": {"name": "a", "amount": 1},
    "allocate": {"name": "a", "address": 8, "nbytes": 8, "space": "Host"},
    "deallocate": {"name": "a", "address": 8, "nbytes": 8, "space": "Host"},
    "declare_metadata": {"key": "a", "value": 1},
    "fence": {"name": "a", "device": None},
    "pause": {},
    "resume": {},
    "enabled": {},
}


def outcome(function, *arguments, **keywords):
    try:
        result = function(*arguments, **keywords)
    except Exception as error:
        return f"{type(error).__name__}: {error}".split(" at 0x")[0]
    return pickle.dumps(result) if isinstance(result, region | kernel) else result


for name, good in GOOD.items():
    function = getattr(pyroctx, name)
    parameters = inspect.signature(function).parameters.values()
    print(name, [(each.name, each.kind, each.default) for each in parameters], function.__doc__)
    # Two at once show which argument is checked first.
    for keys in (*itertools.combinations(good, 1), *itertools.combinations(good, 2)):
        for at, value in enumerate(VALUES):
            given = good | dict.fromkeys(keys, value)
            print(name, keys, at, ascii(outcome(function, *given.values())))
    # Python words these errors in its own ways for C and for Python.
    for count in range(6):
        print(name, count, str(outcome(function, *[*good.values(), *[1] * 5][:count]))[:10])
    print(name, str(outcome(function, **good))[:10], str(outcome(function, other=1))[:10])

for at, value in enumerate(VALUES):
    copy = functools.partial(pyroctx.deep_copy, np.ones(1), 2)
    print(at, ascii([outcome(copy, dst_name=value), outcome(copy, src_name=value)]))
    print(at, ascii([outcome(region("a"), value), outcome(pyroctx.parallel_for, value, 2, id)]))
print(outcome(type, "Mine", (region,), {}), outcome(setattr, kernel("a"), "x", 1)[:14])
print(pyroctx.__all__, pyroctx.hooks.__all__)


class Callable:
    """Doc."""

    def __call__(self, n=1):
        return n

    def __len__(self):
        return 7

    def method(self, n=1):
        return n

    async def later(self):
        return 1


TARGETS = [Callable(), Callable().method, Callable.method, functools.cache(Callable.method), abs]
TARGETS += [functools.partial(max, 2), np.add, Callable().later, region(Callable()), str.upper]
VIEWS = [inspect.signature, inspect.iscoroutinefunction, inspect.isroutine, callable, len]
VIEWS += [lambda it: it(1), lambda it: it.__call__(1), lambda it: it.__class__, lambda it: it.nope]
VIEWS += [lambda it: it.__name__, lambda it: it.__doc__, lambda it: type(it.__wrapped__), type]
VIEWS += [lambda it: sorted(dir(it)), lambda it: pickle.loads(pickle.dumps(it))(1)]
VIEWS += [
    lambda it: type("Box", (), {"it": it})().it(),
    lambda it: type("Box", (), {"it": it}).it(1),
]
for at, target in enumerate(TARGETS):
    for view in VIEWS:
        print(at, str(outcome(view, kernel("k")(target))).split(" at 0x")[0])
