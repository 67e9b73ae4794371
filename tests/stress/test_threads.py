import platform

import pytest


@pytest.mark.unsanitized
def test_the_bus_and_the_tools_under_thread_sanitizer(job, root):
    flags = ["-std=c11", "-D_GNU_SOURCE", "-O1", "-g", "-fsanitize=thread", "-pthread"]
    flags += [f"-I{root}/{folder}" for folder in ("hooks/include", "hooks/bus", "connectors")]
    sources = [root / "tests/stress/threads.c", *root.glob("hooks/bus/*.c")]
    sources += root.glob("hooks/standalone/*.c")
    job.command("cc", *flags, *sources, "-rdynamic", "-ldl", "-o", "threads")
    tools = ("timer", "memory", "trace")
    for tool in tools:
        sources = root.glob(f"plugins/{tool}/*.c")
        job.command("cc", *flags, "-shared", "-fPIC", *sources, "-o", f"{tool}.so")

    # The sanitizer needs a fixed address space on kernels that randomise more of it than it knows.
    fixed = ["setarch", platform.machine(), "--addr-no-randomize"]
    libraries = (f"./{tool}.so" for tool in tools)
    done = job.command(*fixed, "./threads", job.folder / "run/tool", *libraries, LD_PRELOAD="")
    assert done.stderr == "" and int(done.stdout) > 10_000
