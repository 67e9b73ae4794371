"""PYROCTX_GPU_DUTY and pause() on a real NVIDIA GPU."""

import importlib.util
import json
import os
import re
import shutil

import pytest

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not os.path.exists("/dev/nvidiactl"), reason="needs an NVIDIA GPU"),
]

FAST = {"PYROCTX_GPU_DUTY": "90%", "PYROCTX_GPU_WINDOW_MS": 1}

# Each argument is a thread with a stream of its own. Each kernel adds 1, so lost work shows.
STRESS = r"""
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <pyroctx.h>
#include <thread>
#include <unistd.h>
#include <vector>

extern "C" std::atomic<int> windows;
#define CHECK(call) if (cudaError_t error = call) \
    fprintf(stderr, "%s: %s in window %d\n", #call, cudaGetErrorName(error), +windows), _exit(1)
__global__ void add(unsigned *sum) { atomicAdd(sum, 1); }

cudaGraphExec_t capture(cudaStream_t stream, unsigned *sum) {
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    for (int i = 0; i < 5; i++)
        add<<<1, 1, 0, stream>>>(sum), usleep(100);
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&ready, graph, 0));
    CHECK(cudaGraphDestroy(graph));
    return ready;
}

void work(const char *name, int cycles) {
    cudaStream_t stream;
    unsigned *sum, expected = 0, found;
    bool replays = !strcmp(name, "replay"), captures = !strcmp(name, "capture");
    bool discards = !strcmp(name, "discard");
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    CHECK(cudaMallocAsync(&sum, sizeof *sum, stream));
    CHECK(cudaMemsetAsync(sum, 0, sizeof *sum, stream));
    cudaGraphExec_t graph = replays ? capture(stream, sum) : nullptr;
    for (; windows < cycles; expected += 5) {
        pyroctx_push(name);
        if (captures)
            graph = capture(stream, sum);
        if (discards)
            CHECK(cudaGraphExecDestroy(capture(stream, sum)));
        if (graph) {
            CHECK(cudaGraphLaunch(graph, stream));
        } else {
            for (int i = 0; i < 5; i++)
                add<<<1, 1, 0, stream>>>(sum);
        }
        CHECK(cudaGetLastError());
        CHECK(cudaStreamSynchronize(stream));
        if (captures)
            CHECK(cudaGraphExecDestroy(graph));
        pyroctx_pop();
        usleep(captures || discards ? 5000 : 200);
    }
    CHECK(cudaMemcpyAsync(&found, sum, sizeof found, cudaMemcpyDeviceToHost, stream));
    CHECK(cudaStreamSynchronize(stream));
    if (found != expected)
        fprintf(stderr, "%s: %u, and not %u\n", name, found, expected), _exit(1);
}

int main(int count, char **words) {
    pyroctx_initialize();
    CHECK(cudaFree(nullptr));
    std::vector<std::thread> threads;
    for (int i = 2; i < count; i++)
        threads.emplace_back(work, words[i], atoi(words[1]));
    for (auto &each : threads)
        each.join();
}
"""

# CUPTI starts a new thread at each attach, which is the witness that it had been detached.
COUNTER = r"""
#include <dirent.h>
#include <pyroctx.h>
#include <stdio.h>
#include <stdlib.h>
_Atomic int windows;
static long attaches, last_sum;
static void mark(pyroctx_tool *tool, const pyroctx_event *window) {
    long sum = 0;
    DIR *threads = opendir("/proc/self/task");
    for (struct dirent *each; (each = readdir(threads));)
        sum += atol(each->d_name);
    closedir(threads);
    attaches += sum != last_sum;
    last_sum = sum;
    windows += window->elapsed_ns != 0;
}
static void close_tool(pyroctx_tool *tool) { printf("%ld\n", attaches); }
const char *pyroctx_tool_open(pyroctx_tool *tool) {
    *tool = (pyroctx_tool){PYROCTX_ABI, PYROCTX_BIT(PYROCTX_WINDOW), .mark = mark};
    tool->close = close_tool;
    return NULL;
}
"""

TRAINING = """
import ctypes, os, pyroctx, sys, time, torch
from pyroctx import region

model = torch.nn.Sequential(*[torch.nn.Linear(2048, 2048) for _ in range(8)]).cuda()
batch = torch.randn(2048, 2048, device="cuda")
optimizer = torch.optim.SGD(model.parameters(), lr=0)
@region("step")
def step():
    model(batch).sum().backward()
    optimizer.step(), optimizer.zero_grad()
def train(seconds):
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        step()
def row_of(session):
    return next(row for row in session.report() if row["path"] == ["step"])
def cupti_is_free():
    maps = open("/proc/self/maps").read().split()
    cupti = ctypes.CDLL(next(word for word in maps if "libcupti.so" in word))
    own = ctypes.c_void_p()
    if cupti.cuptiSubscribe(ctypes.byref(own), ctypes.CDLL(None).getpid, None):
        return False
    return cupti.cuptiUnsubscribe(own) == 0
step()
"""


@pytest.fixture
def train(job):
    if not importlib.util.find_spec("torch"):
        pytest.skip("needs torch")
    return lambda source, **more: job.run(TRAINING + source, timeout=200, **more)


@pytest.mark.parametrize(
    ("threads", "detaches"),
    [
        ("plain plain plain plain", True),
        ("plain plain replay", True),
        ("plain plain capture", True),
        ("plain replay replay capture discard", False),
    ],
)
def test_a_thousand_cycles(job, threads, detaches):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    import pyroctx.hooks

    hooks = os.path.dirname(pyroctx.hooks.__file__)
    counter = job.compile(job.write("counter.c", COUNTER), "libcounter.so")
    flags = [f"-I{hooks}/include", f"-L{hooks}", "-lpyroctx", "-L.", "-lcounter", "-arch=native"]
    flags += ["-Xlinker", f"-rpath={hooks}:{job.folder}"]
    job.command("nvcc", job.write("stress.cu", STRESS), "-o", "stress", *flags)
    command = [job.folder / "stress", 1000, *threads.split()]
    done = job.command(*command, tools=f"timer,gpu,{counter}", timeout=600, **FAST)

    report = job.report()
    notes = " ".join(report["notes"])
    assert int(re.search(r"in ([\d,]+) windows", notes)[1].replace(",", "")) >= 1000
    assert ("stays attached" in notes) != detaches
    assert (int(done.stdout) > 800) == detaches
    rows = job.rows()
    for name in set(threads.split()):
        [kernel] = [row for path, row in rows.items() if path.startswith(f"{name}/add")]
        # A launch that begins just as CUPTI detaches can cost its thread a later record.
        assert kernel["covered_calls"] == pytest.approx(5 * rows[name]["covered_calls"], rel=0.02)
        assert kernel["covered_calls"] > 0


def test_a_steps_device_time_is_the_full_figure(train):
    done = train("""
for duty in ("100%", "5%"):
    os.environ.update(PYROCTX_GPU_DUTY=duty, PYROCTX_GPU_WINDOW_MS="50")
    with pyroctx.session("timer", "gpu") as session:
        train(1 if duty == "100%" else 6)
    row = row_of(session)
    print([row["device_ns"] / row["calls"], row.get("covered_calls", 0) / row["calls"]])
""")
    (full, _), (sampled, share) = map(json.loads, done.stdout.splitlines())
    assert sampled == pytest.approx(full, rel=0.03)
    # More than the duty: the job is short, and in a window the host runs ahead of the device.
    assert 0 < share < 0.3


def test_a_pause_lets_cupti_go_and_misses_nothing(train):
    done = train(
        """
with pyroctx.session("gpu") as whole:
    for _ in range(6):
        step()
with pyroctx.session("gpu") as paused:
    for _ in range(3):
        step(), torch.cuda.synchronize(), pyroctx.pause()
        print(cupti_is_free())
        train(0.6), pyroctx.resume(), step()
for session in whole, paused:
    print(sum(row["calls"] for row in session.report() if row["kind"] == "gpu"))
print(paused.report().notes)
""",
        PYROCTX_GPU_DUTY="100%",
    )
    *free, whole, paused, notes = done.stdout.splitlines()
    assert free == ["True"] * 3 and whole == paused and notes == "[]"


def test_pytorchs_graphs_survive_and_keep_their_region(job, train):
    source = """
train(0.3)
total, graph = torch.zeros(1, device="cuda"), torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    for _ in range(5):
        total += 1
for _ in range(2000):
    with region("replay"):
        graph.replay(), torch.cuda.synchronize()
print(total.item())
"""
    assert train(source, tools="timer,gpu", **FAST).stdout == "10000.0\n"
    rows = job.rows()
    [kernel] = [row for path, row in rows.items() if path.startswith("replay/")]
    assert kernel["covered_calls"] == 5 * rows["replay"]["covered_calls"] > 0
