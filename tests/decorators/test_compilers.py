"""Marks in and around what PyTorch, Numba and JAX compile. CI runs this on older PyTorch too."""

import pytest

BOTH = pytest.mark.parametrize("tools", [pytest.param("", marks=pytest.mark.no_tool), "timer"])


@BOTH
@pytest.mark.parametrize("imports", ["pyroctx, torch", "torch._dynamo, pyroctx"])
def test_marks_do_not_break_torch_compile(job, tools, imports):
    pytest.importorskip("torch")
    done = job.run(
        f"""
        import functools, {imports}

        prebuilt = pyroctx.region("prebuilt")
        partial = pyroctx.region("partial")(functools.partial(torch.mul, other=2))

        @pyroctx.region
        def decorated(x):
            return x + 1

        def whole(x):
            with pyroctx.region("a"), pyroctx.kernel("k", kind="for"), prebuilt:
                pyroctx.range_push("b")
                pyroctx.mark("m")
                pyroctx.count("tokens", x.shape[0])
                pyroctx.count("tokens", amount=x.numel() * 0.5)
                x = partial(decorated(x))
                pyroctx.range_pop()
            return x

        def broken(x):
            with pyroctx.region("a"):
                x = x + 1
                torch._dynamo.graph_break()
                return pyroctx.region("late")(decorated)(x * 2)

        class Net(torch.nn.Module):
            @pyroctx.region
            def forward(self, x):
                return decorated(x)

        graphs = []
        def backend(graph, inputs):
            graphs.append(graph)
            return graph

        one = torch.ones(1)
        assert torch.compile(whole, fullgraph=True, backend=backend)(one) == 4
        assert torch.compile(decorated, fullgraph=True, backend=backend)(one) == 2
        assert torch.compile(Net(), fullgraph=True, backend=backend)(one) == 2
        assert torch.compile(broken, backend=backend)(one) == 5
        assert len(graphs) >= 5, graphs

        step = pyroctx.region("step")(torch.compile(lambda x: x * 3, backend=backend))
        assert step(one) == step(one) == 3
        """,
        tools=tools,
    )
    assert "in PyTorch" not in done.stderr
    assert not tools or job.calls()["step"] == 2


def test_torch_ops_leaves_torch_compile_on(job):
    pytest.importorskip("torch")
    script = job.write(
        "compiled.py",
        """
        import torch

        graphs = []
        def backend(graph, inputs):
            graphs.append(graph)
            return graph

        x = torch.compile(lambda x: x.sin() + 1, backend=backend)(torch.zeros(1))
        print(len(graphs), x.cos().item() < 1)
        """,
    )
    assert job.cli("run", "--instrument", "torch-ops", script).stdout == "1 True\n"
    assert [path for path in job.calls() if "cos" in path]


@BOTH
def test_torchscript_takes_marks_and_its_file_needs_no_pyroctx(job, tools):
    pytest.importorskip("torch")
    job.run(
        """
        import torch, pyroctx
        from pyroctx import region

        @region
        def activate(x):
            with region("inner"), pyroctx.kernel("k", kind="reduce"):
                return torch.tanh(x) + 1

        class Net(torch.nn.Module):
            @pyroctx.region("forward")
            def forward(self, x):
                with pyroctx.region("block"):
                    return 2 * activate(x)

        zero = torch.zeros(1)
        assert torch.jit.script(activate)(zero) == 1
        assert torch.jit.trace(Net(), zero)(zero) == 2
        torch.jit.script(Net()).save("net.pt")
        """,
        tools=tools,
    )
    job.run("""
        import sys, torch
        assert torch.jit.load("net.pt")(torch.zeros(1)) == 2 and "pyroctx" not in sys.modules
    """)


def test_a_marked_module_is_still_a_module(job):
    pytest.importorskip("torch")
    job.run(
        """
        import torch, pyroctx

        layer = torch.nn.Linear(2, 2)
        net = torch.nn.Sequential(pyroctx.region("layer")(layer))
        net(torch.ones(2)).sum().backward()
        assert list(net.state_dict()) == ["0.weight", "0.bias"] and layer.weight.grad is not None
        assert not net.eval()[0].training
        """,
        tools="timer",
    )
    assert job.calls() == {"layer": 1}


@BOTH
def test_a_mark_above_or_below_numba(job, tools):
    pytest.importorskip("numba")
    job.run(
        """
        import numba, numpy, pyroctx

        @pyroctx.region
        @numba.njit
        def above(n):
            return n + 1

        @numba.njit(cache=True)
        @pyroctx.region
        def below(n):
            total = 0
            for i in range(n):
                total += i
            return total

        @numba.njit
        def caller(n):
            return above(n) + below(n)

        @pyroctx.region
        @numba.vectorize
        def add(a, b):
            return a + b

        assert (above(1), above.py_func(1), below(3), caller(3)) == (2, 2, 3, 7)
        assert len(above.signatures) == 1
        assert list(add(numpy.ones(2), 1)) == [2, 2] and add.nin == 2
        """,
        tools=tools,
    )
    assert not tools or job.calls() == {"above": 1, "add": 1}


@BOTH
def test_a_mark_above_or_below_jax(job, tools):
    pytest.importorskip("jax")
    job.run(
        """
        import jax, pyroctx

        @pyroctx.region
        @jax.jit
        def above(x):
            return x * x

        @jax.jit
        @pyroctx.region
        def below(x):
            return x + 1

        assert above(3.0) == 9 and jax.grad(above)(3.0) == 6
        assert above.lower(3.0).compile()(2.0) == 4
        assert below(1.0) == below(1.0) == 2
        """,
        tools=tools,
    )
    # Below `jit`, Python runs the function only to trace it.
    if tools:
        calls = job.calls()
        assert (calls["above"], calls["compile/tracing/below"]) == (2, 1)
