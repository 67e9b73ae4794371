"""The scope guard of pyroctx_marks.h, under each compiler."""

import shutil

import pytest

import pyroctx

FLAGS = [f"-I{pyroctx.get_include()}", "-Wall", "-Wextra", "-Wshadow", "-pedantic", "-Werror"]
PROGRAM = """
    #include <pyroctx_marks.h>
    #include <type_traits>
    static_assert(!std::is_move_constructible<pyroctx::region>::value, "it would pop twice");

    static pyroctx::region whole("whole");

    static void fail() {
        pyroctx::region guard(std::string("thro") + "ws");
        pyroctx_push("its pop is skipped");
        throw 1;
    }
    int main() {
        try { fail(); } catch (int) {}
    #if __cplusplus >= 201703L
        pyroctx::region guard(std::string_view("afterwards", 5));
    #else
        pyroctx::region guard("after");
    #endif
    }
"""
ON_DEVICE = """
    #include <pyroctx_marks.h>
    __host__ __device__ int both() {
        pyroctx::region guard("both");
        pyroctx_count("calls", 1);
        return 7;
    }
    __global__ void kernel(int *result) { *result = both(); }
"""


@pytest.mark.parametrize(("compiler", "standard"), [("g++", 11), ("clang++", 17)])
def test_a_guard_ends_its_region_however_its_scope_ends(job, compiler, standard):
    source = job.write("guard.cpp", PROGRAM)
    job.command(compiler, f"-std=c++{standard}", "-Wold-style-cast", *FLAGS, source, "-o", "guard")
    job.command("./guard")
    said = job.cli("run", "--", "./guard").stderr
    assert "unclosed" not in said and "extra" not in said
    paths = ["whole", "whole/throws", "whole/throws/its pop is skipped", "whole/after"]
    assert job.calls() == dict.fromkeys(paths, 1)


def test_marks_in_hip_device_code_compile_to_nothing(job):
    """hipcc is clang with these definitions, and with libraries that this code does not need."""
    spaces = [f"-D__{name}__=__attribute__(({name}))" for name in ("host", "device", "global")]
    hip = ["-x", "hip", "--offload-arch=gfx90a", "-nogpulib", "-nogpuinc", *spaces, *FLAGS]
    command = ["clang++", *hip, "-O2", "-S", "-emit-llvm", "-o-", job.write("k.hip", ON_DEVICE)]
    device = job.command(*command, "--cuda-device-only").stdout
    assert "store i32 7" in device and "@pyroctx" not in device
    job.write("k.hip", ON_DEVICE.replace("__global__", "__device__"))
    assert "@pyroctx_slot_1_" in job.command(*command, "--cuda-host-only").stdout


@pytest.mark.gpu
def test_a_cuda_program_has_its_kernel_under_its_guard(job):
    if not shutil.which("nvcc") or not shutil.which("nvidia-smi"):
        pytest.skip("needs nvcc and an NVIDIA GPU")
    main = """
    int main() {
        int *result;
        if (cudaMallocManaged(&result, sizeof *result)) return 77;
        pyroctx::region guard(std::string("launch"));
        kernel<<<1, 1>>>(result);
        return cudaDeviceSynchronize() || *result != both();
    }
    """
    source = job.write("program.cu", ON_DEVICE + main)
    job.command("nvcc", "-arch=native", "-Werror=all-warnings", FLAGS[0], source, "-o", "program")
    job.command("./program")
    job.cli("run", "--tools", "timer,gpu", "--", "./program")
    rows = job.rows()
    assert (rows["launch"]["calls"], rows["launch/both"]["count.calls"]) == (1, 1)
    assert [path for path in rows if path.startswith("launch/") and "kernel" in path]
