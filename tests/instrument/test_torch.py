import pytest

pytest.importorskip("torch")

TRANSFORMER = """
    import hashlib, torch
    from torch import nn
    torch.manual_seed(0), torch.set_num_threads(1)

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed = nn.Embedding(20, 16)
            layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
            self.encoder = nn.TransformerEncoder(layer, 2)
            self.head = nn.Linear(16, 20)
        def forward(self, tokens): return self.head(self.encoder(self.embed(tokens)))

    model, tokens = Model(), torch.randint(20, (4, 8))
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(3):
        optimizer.zero_grad()
        nn.CrossEntropyLoss()(model(tokens).flatten(0, 1), tokens.flatten()).backward()
        optimizer.step()
    with torch.no_grad():
        results = [model.eval()(tokens), *model.parameters()]
        print(hashlib.sha256(b"".join(each.numpy().tobytes() for each in results)).hexdigest())
"""


def of_kind(job, kind):
    return {"/".join(r["path"]): r["calls"] for r in job.report()["rows"] if r["kind"] == kind}


def test_a_transformer_trains_to_the_same_bits(job, run):
    plain = job.run(TRANSFORMER).stdout
    done = run(TRANSFORMER, "torch", "nvtx", PYROCTX_STRICT=1)
    assert done.stdout == plain
    assert done.stderr.count("pyroctx:") == 1
    regions = of_kind(job, "region")
    layer = "Model/encoder/encoder.layers.0"
    for path in ("Model", layer, f"{layer}/encoder.layers.0.self_attn"):
        assert regions[f"step/{path}"] == regions[f"step/backward/{path}"] == 3
    # In evaluation the layer takes its fused path, which a hook on it would have prevented.
    assert regions[layer] == 1
    assert not [path for path in regions if path.startswith(f"{layer}/")]
    assert {path: calls for path, calls in regions.items() if "Model" not in path} == {
        "step": 3,
        "step/CrossEntropyLoss": 3,
        "step/backward": 3,
        "step/backward/CrossEntropyLoss": 3,
        "step/optimizer.step": 3,
        "Optimizer.zero_grad#AdamW.zero_grad": 3,
    }

    assert run(TRANSFORMER, "torch", "torch-ops", PYROCTX_STRICT=1).stdout == plain
    kernels = of_kind(job, "for")
    assert kernels["step/Model/embed/aten::embedding"] == 3
    assert kernels["step/backward/Model/embed/aten::embedding_dense_backward"] == 3


def test_models_that_raise_change_or_are_entered_sideways(job, run):
    done = run(
        """
        import torch
        from torch import nn
        class Model(nn.Module):
            def __init__(self):
                super().__init__()
                self.blocks = nn.Sequential(nn.Linear(2, 2))
            def forward(self, x): return nn.ReLU()(self.blocks(x))
            def generate(self, x): return self.blocks(x)
        model = Model()
        model.generate(torch.ones(2))
        try: model(torch.ones(3))
        except RuntimeError: pass
        model.blocks.append(nn.Tanh())
        model(torch.ones(2))
        """,
        "torch",
    )
    assert done.stderr.count("pyroctx:") == 1
    assert of_kind(job, "region") == {
        "blocks": 1,
        "blocks/blocks.0": 1,
        "Model": 2,
        "Model/blocks": 2,
        "Model/blocks/blocks.0": 2,
        "Model/blocks/blocks.1": 1,
        "Model/ReLU": 1,
    }


def test_an_unknown_engine_costs_one_warning_and_the_split_of_backward(job):
    source = """
        import torch
        del torch._C._functions.UndefinedGrad
        import pyroctx
        torch.nn.Linear(2, 2)(torch.ones(2)).sum().backward()
    """
    done = job.run(source, tools="timer", PYROCTX_INSTRUMENT="torch")
    assert done.stderr.count("backward is not split by module") == 1
    assert job.calls() == {"Linear": 1, "backward": 1}


def test_instrumented_code_compiles_to_the_same_graphs(job, run):
    pytest.importorskip("nvtx")
    source = """
        import nvtx, torch, warnings
        from torch import nn
        def backend(graph, inputs):
            calls = [node for node in graph.graph.nodes if node.op.startswith("call")]
            print([str(node.target).split(" at ")[0] for node in calls])
            return graph.forward
        def pairs(x):
            yield x.sin()
            yield from [x.cos()]
        @nvtx.annotate("helper")
        def helper(x):
            try: return sum(pairs(x))
            finally: pass
        class Model(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = nn.Linear(2, 2)
            def forward(self, x):
                with torch.profiler.record_function("inside"):
                    return helper(self.layer(x))
        def broken(x):
            for _ in range(2):
                x = x + 1
            with torch.no_grad():
                torch._dynamo.graph_break()
                x = x * 2
            return helper(x) if x.sum() > 0 else x
        torch.manual_seed(0), warnings.simplefilter("error", UserWarning)
        model, x = Model(), torch.ones(2)
        whole = torch.compile(model, backend=backend, fullgraph=True)
        parts = torch.compile(broken, backend=backend)
        print(whole(x), whole(x), parts(x), parts(x))
        model.compile(backend=backend)
        print(model(x), helper(x))
    """
    plain = job.run(source).stdout
    entries = ["__main__", "torch.nn.modules.linear.*", "torch", "nvtx"]
    assert run(source, *entries, PYROCTX_STRICT=1).stdout == plain
    assert job.calls()["helper"] == 1
    assert run(source, "torch-ops", PYROCTX_STRICT=1).stdout == plain
