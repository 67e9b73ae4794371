"""torch.distributed, against planted sizes and delays."""

import socket
import sys

import pytest

torch = pytest.importorskip("torch")

START = """
import datetime, json, pathlib, time, torch, torch.distributed as dist, pyroctx
dist.init_process_group("gloo")
rank = dist.get_rank()
"""


def torchrun(job, source, *before):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    command += ["--master-addr", "127.0.0.1", "--master-port", port, job.write("job.py", source)]
    return job.command(*before, *command, tools="timer,mpi", GLOO_SOCKET_IFNAME="lo")


def test_the_rank_with_slow_input_is_blamed_and_not_the_one_that_waits_in_backward(
    job, by_rank, witnessed
):
    source = """
        import pathlib, time, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        rank, in_backward = dist.get_rank(), 0
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        dist.barrier()
        for _ in range(5):
            time.sleep(0.6 * rank)
            loss = model(torch.ones(4)).sum()
            before = time.perf_counter_ns()
            loss.backward()
            in_backward += time.perf_counter_ns() - before
            optimizer.step()
        pathlib.Path(f"{rank}.json").write_text(str(in_backward))
        dist.destroy_process_group()
    """
    said = torchrun(job, source, "pyroctx", "run", "--instrument", "torch", "--").stderr
    assert "mpi: rank 1 is the slowest" in said
    rows = by_rank()
    assert 0.8 * witnessed(0) < rows[0, "step/backward/DDP.wait"]["wait_ns"] <= witnessed(0)
    assert rows[0, "step"]["wait_ns"] >= rows[0, "step/backward"]["wait_ns"] > 1.5e9
    for rank in range(2):  # 16 weights and 4 biases
        assert rows[rank, "step/backward/Linear/dist.all_reduce"]["sent_bytes"] == 5 * 20 * 4
    assert [job.rows()[path]["slowest_rank"] for path in ("step", "step/backward")] == [1, 1]


def test_each_operation_has_its_bytes_and_its_wait(job, by_rank, witnessed):
    source = (
        START
        + """
import torch.distributed._functional_collectives as functional
ones = lambda count, dtype=torch.float32: torch.ones(count, dtype=dtype)
first = rank == 0
operations = {
    "all_reduce": lambda: dist.all_reduce(ones(3, torch.float64)),
    "all_reduce later": lambda: dist.all_reduce(ones(5, torch.bfloat16), async_op=True).wait(),
    "all_reduce functional": lambda: functional.all_reduce(ones(7), "sum", dist.group.WORLD) + 1,
    "broadcast": lambda: dist.broadcast(ones(9, torch.uint8), 1),
    "reduce": lambda: dist.reduce(ones(2, torch.int64), 0),
    "all_gather": lambda: dist.all_gather([ones(3), ones(3)], ones(3)),
    "gather": lambda: dist.gather(ones(3), [ones(3), ones(3)] if first else None, 0),
    "scatter": lambda: dist.scatter(ones(3), None if first else [ones(3), ones(3)], 1),
    "all_to_all": lambda: dist.all_to_all_single(ones(8), ones(8)),
    "recv": lambda: dist.recv(ones(11), 1) if first else dist.send(ones(11), 0),
    "barrier": dist.barrier,
    "monitored_barrier": dist.monitored_barrier,
}
took = {}
for name, operation in operations.items():
    operation()
    time.sleep(0.2 * rank)
    with pyroctx.region(name):
        before = time.perf_counter_ns()
        operation()
        took[name] = time.perf_counter_ns() - before
pathlib.Path(f"{rank}.json").write_text(json.dumps(took))

with pyroctx.region("gives up"):
    work = dist.all_reduce(ones(1), async_op=True) if first else None
    try:
        first and work.wait(datetime.timedelta(milliseconds=10))
    except RuntimeError:
        with pyroctx.region("caught"):
            pathlib.Path("caught").touch()
while not pathlib.Path("caught").exists():
    time.sleep(0.01)
work.wait() if first else dist.all_reduce(ones(1))
dist.destroy_process_group()
"""
    )
    torchrun(job, source)
    rows, took = by_rank(), witnessed(0)
    sent = [[rows[rank, name]["sent_bytes"] for name in took] for rank in range(2)]
    assert sent[0] == [24, 10, 28, 9, 16, 12, 12, 0, 32, 0, 0, 0]
    assert sent[1] == [24, 10, 28, 9, 16, 12, 12, 24, 32, 44, 0, 0]
    for name, ns in took.items():
        call = f"{name}/dist.{name.split()[0]}" + ".wait" * (name != "monitored_barrier")
        assert ns - 1e8 < rows[0, call]["wait_ns"] <= ns, name
    assert sum(took.values()) > 1.5e9
    assert (
        rows[0, "gives up/caught"]["calls"]
        == rows[0, "gives up/dist.all_reduce.wait"]["calls"]
        == 1
    )


@pytest.mark.gpu
def test_nccl_has_its_bytes_and_a_note_that_its_waiting_is_not_seen(job):
    if not (torch.cuda.is_available() and torch.distributed.is_nccl_available()):
        pytest.skip("needs a GPU, and a PyTorch with NCCL")
    source = f"""
        import torch, torch.distributed as dist, pyroctx
        dist.init_process_group("nccl", "file://{job.folder / "store"}", rank=0, world_size=1)
        data = torch.ones(1000, device="cuda")
        with pyroctx.region("sum"):
            for _ in range(3):
                dist.all_reduce(data, async_op=True).wait()
        assert data.sum().item() == 1000
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4).cuda())
        model(data[:4]).sum().backward()
        dist.destroy_process_group()
    """
    assert (
        "NCCL's calls return before"
        in job.run(source, tools="timer,mpi", NCCL_SOCKET_IFNAME="lo").stderr
    )
    rows = job.rows()
    assert (rows["sum/dist.all_reduce"]["calls"], rows["sum"]["sent_bytes"]) == (3, 12_000)
    assert rows["sum/dist.all_reduce.wait"]["calls"] == 3
    assert rows["dist.all_reduce"]["sent_bytes"] == 80  # DDP's, from autograd's thread
    assert not [path for path in rows if "DDP.wait" in path]


def test_the_finding_names_the_slow_rank_its_input_and_where_the_others_wait(job):
    source = """
        import time, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        class Shard(torch.utils.data.Dataset):
            def __len__(self): return 10
            def __getitem__(self, index): time.sleep(0.4 * dist.get_rank()); return torch.ones(4)
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        dist.barrier()
        for batch in torch.utils.data.DataLoader(Shard()):
            model(batch).sum().backward(), optimizer.step(), optimizer.zero_grad()
        dist.destroy_process_group()
    """
    torchrun(job, source, sys.executable, "-m", "pyroctx", "run", "--instrument=torch", "--")
    found = job.findings("straggler")["step/data"]
    start, rest = found["text"].split(" s more ", 1)
    assert float(start.removeprefix("rank 1 spends ")) == pytest.approx(4, rel=0.25)
    assert rest.startswith("than the others in step/data, and they wait for it in step/backward; ")
