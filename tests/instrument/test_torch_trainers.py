"""`--instrument torch` on the training loops that people use, which are not their own."""

import importlib.metadata
import importlib.util

import pytest


def needs(*names):
    missing = [name for name in names if not importlib.util.find_spec(name)]
    return pytest.mark.skipif(bool(missing), reason=f"could not import '{' '.join(missing)}'")


def under(rows, parent):
    return {
        row["path"][-1]: row["calls"] for path, row in rows.items() if row["path"][:-1] == parent
    }


@needs("transformers", "accelerate")
def test_hugging_faces_trainer_with_accumulation_checkpoints_and_evaluation(job, run):
    source = """
        import pyroctx, torch, transformers
        torch.set_num_threads(1)
        config = transformers.LlamaConfig(
            vocab_size=32, hidden_size=16, intermediate_size=32, num_hidden_layers=2,
            num_attention_heads=2, use_cache=False,
        )
        def data(size):
            return [dict.fromkeys(["input_ids", "labels"], torch.arange(8)) for _ in range(size)]
        model = transformers.LlamaForCausalLM(config)
        for name, reentrant in ("reentrant", True), ("not", False):
            arguments = transformers.TrainingArguments(
                "out", use_cpu=True, report_to=[], disable_tqdm=True, save_strategy="no",
                per_device_train_batch_size=1, per_device_eval_batch_size=1, num_train_epochs=2,
                gradient_accumulation_steps=2, gradient_checkpointing=True,
                gradient_checkpointing_kwargs={"use_reentrant": reentrant},
                eval_strategy="steps", eval_steps=3, eval_on_start=True,
            )
            trainer = transformers.Trainer(
                model, arguments, train_dataset=data(6), eval_dataset=data(5)
            )
            with pyroctx.region(name):
                trainer.train()
    """
    run(source, "torch", PYROCTX_STRICT=1, HF_HUB_OFFLINE=1)
    rows, model = job.rows(), "LlamaForCausalLM"
    for kind in ("reentrant", "not"):
        assert under(rows, [kind]) == {"step": 6, "data": 15, model: 15}
        assert under(rows, [kind, "step"]) == {
            **dict.fromkeys(["data", model, "backward"], 12),
            "optimizer.step": 6,
        }
        assert under(rows, [kind, "step", "backward"]) == {model: 12}
        inside = f"{kind}/step/backward/{model}/model"
        for layer in ("model.layers.0", "model.layers.1"):
            # Some releases put the checkpoint around the layer's call, and some inside it.
            again = [p for p in rows if p.startswith(inside) and "/recompute/" in p]
            (path,) = [p for p in again if p.endswith(f"/{layer}.self_attn")]
            assert rows[path]["calls"] == 12
            query = f"{layer}/{layer}.self_attn/{layer}.self_attn.q_proj"
            assert rows[f"{inside}/{query}"]["calls"] == 12


@needs("lightning")
def test_lightning_with_accumulation_checkpoints_and_validation_inside_a_step(job, run):
    source = """
        import time, lightning, pyroctx, torch
        from torch.utils.checkpoint import checkpoint
        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.net = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Tanh())
            def training_step(self, batch, index):
                pyroctx.count("trained", 1)
                time.sleep(0.02)
                return checkpoint(self.net, batch, use_reentrant=False).sum()
            def validation_step(self, batch, index):
                pyroctx.count("validated", 1)
                return self.net(batch).sum()
            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), 0.1)
        trainer = lightning.Trainer(
            accelerator="cpu", max_epochs=2, accumulate_grad_batches=2, val_check_interval=3,
            logger=False, enable_checkpointing=False, enable_progress_bar=False,
        )
        loaders = [torch.utils.data.DataLoader(torch.ones(size, 4)) for size in (6, 5)]
        with pyroctx.region("fit"):
            trainer.fit(Model(), *loaders)
    """
    run(source, "torch", PYROCTX_STRICT=1)
    rows, validated = job.rows(), 2 + 4 * 5  # with the sanity check
    assert under(rows, ["fit"]) == {"step": 6, "data": validated, "net": validated}
    assert under(rows, ["fit", "step"]) == {
        **dict.fromkeys(["data", "net", "backward"], 12),
        "optimizer.step": 6,
    }
    assert under(rows, ["fit", "step", "backward", "recompute"]) == {"net": 12}
    assert (rows["fit"]["count.validated"], rows["fit/step"]["count.trained"]) == (validated, 12)
    assert rows["fit/step"]["min_ns"] >= 2 * 20e6


@needs("torch")
def test_sharding_and_its_checkpoint_wrapper_change_no_name_and_no_bit(job, run):
    source = """
        import torch, torch.distributed as dist
        from torch import nn
        from torch.distributed import fsdp
        from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
        from torch.distributed.device_mesh import init_device_mesh
        torch.manual_seed(0)
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        mesh = init_device_mesh("cpu", (1,))
        model = nn.Sequential(checkpoint_wrapper(nn.Sequential(nn.Linear(4, 4), nn.Tanh())))
        for each in (model[0], model):
            fsdp.fully_shard(each, mesh=mesh)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(3):
            loss = model(torch.ones(2, 4)).sum()
            loss.backward()
            optimizer.step()
        print(loss.item())
        dist.destroy_process_group()
    """
    if tuple(map(int, importlib.metadata.version("torch").split(".")[:2])) < (2, 9):
        pytest.skip("this machine has a PyTorch that may not shard on CPUs")
    plain = job.run(source, GLOO_SOCKET_IFNAME="lo").stdout
    assert run(source, "torch", PYROCTX_STRICT=1, GLOO_SOCKET_IFNAME="lo").stdout == plain
    calls = job.calls()
    for parent in ("step/Sequential/0", "step/backward/Sequential/0/recompute"):
        assert calls[f"{parent}/0.0"] == calls["step/backward/Sequential/0/0.0"] == 3
