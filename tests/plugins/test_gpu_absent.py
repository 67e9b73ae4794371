"""On a machine with no GPU."""

import json
import os

import pytest

pytestmark = pytest.mark.skipif(
    any(map(os.path.exists, ["/dev/nvidiactl", "/dev/kfd", "/dev/dxg"])), reason="there is a GPU"
)


def test_gpu_warns_once_and_the_other_tools_go_on(job):
    source = """
        import multiprocessing, pyroctx
        @pyroctx.region
        def work():
            pass
        if __name__ == "__main__":
            child = multiprocessing.get_context("spawn").Process(target=work)
            child.start(), child.join(), work()
    """
    done = job.run(source, tools="gpu,timer")
    [warning] = [line for line in done.stderr.splitlines() if "cannot run here" in line]
    assert "CUDA: there is no /dev/nvidiactl" in warning and "HIP: there is no /dev/kfd" in warning
    assert job.calls() == {"work": 2}


def test_devices_says_what_it_looked_for(job):
    done = job.cli("devices", "--latency")
    assert done.stdout == "No GPU was found.\n"
    assert "libcuda.so" in done.stderr and "libamdhip64.so" in done.stderr
    listed = json.loads(job.cli("devices", "--format", "json").stdout)
    assert listed["devices"] == []
    assert [note.split(":")[0] for note in listed["notes"]] == ["CUDA", "HIP"]


def test_devices_refuses_a_wrong_library(job):
    done = job.cli("devices", status=2, PYROCTX_GPU_DRIVER="/no/libcuda.so")
    assert "PYROCTX_GPU_DRIVER: cannot load '/no/libcuda.so'" in done.stderr
