"""The AMD path, with the real hip-python on the double of libamdhip64.

Set $OTHER_HIP_PYTHONS to folders from `pip install --target`, to try other versions too.
"""

import os
import struct
from pathlib import Path

import numpy as np
import pytest

from pytest_kernels.backends.gpu.child import Child
from pytest_kernels.backends.gpu.driver import DriverError
from pytest_kernels.backends.gpu.vendors import VENDORS
from pytest_kernels.backends.protocol import Address, Dispatch, Layout
from pytest_kernels.backends.select import choose
from pytest_kernels.build.builder import Builder
from pytest_kernels.build.compilers.amd.hipcc import Hipcc
from pytest_kernels.device.instance import Request

HERE = Path(__file__).parent
ONE = (1, 1, 1)
OTHER_VERSIONS = [folder for folder in os.getenv("OTHER_HIP_PYTHONS", "").split(":") if folder]
# The double needs an interpreter, so the whole program beside saxpy cannot load it.
KERNELS = (
    *("gemm/gemm_kernelspec.py", "gemm/dispatch_kernelspec.py", "saxpy/saxpy_kernelspec.py::saxpy"),
    *("reduce", "relu", "softmax", "transpose"),
)


@pytest.fixture
def builder(project):
    return Builder(project.builddir, Hipcc(None))


def bounded(builder, arch="gfx90a"):
    return builder.get(Request(HERE / "gpu_kernels.hip", "bounded", arch, HERE))


@pytest.fixture
def child(double, builder):
    child = Child(VENDORS["amd"].driver)
    child.call("open", child.call("cards")[0].identity)
    child.call("load", "m", bounded(builder).code_object.read_bytes())
    child.call("prepare", "m", bounded(builder).linkage_name)
    yield child
    child.kill()


def test_the_smoke_tier_passes(project, double):
    kernels = [HERE.parents[1] / "kernels" / name for name in KERNELS]
    result = project.spawn(
        "--kernel-backend=amd", "-m", "smoke", "-p", "no:cacheprovider", *kernels
    )
    assert result.ret == pytest.ExitCode.OK
    launches = sum(name.endswith("LaunchKernel") for _, _, name in double.calls())
    assert launches >= result.parseoutcomes()["passed"] >= 100


@pytest.mark.parametrize("folder", OTHER_VERSIONS)
def test_another_hip_python(project, write_tests, double, folder):
    assert Path(folder, "hip").is_dir()
    double.set("PYTHONPATH", folder)
    write_tests(copy="buffers.py")
    assert (
        project.run("--kernel-backend=amd", "-o", "kernel_files=test_it.py").ret
        == pytest.ExitCode.OK
    )


def test_the_recent_compiler(project, write_tests, double, recent_hipcc):
    double.set("HIP_DOUBLE_CARDS", "gfx942")
    write_tests(copy="buffers.py")
    options = [f"--kernel-hipcc={recent_hipcc}", "-k", "variables or structs"]
    project.run("--kernel-backend=amd", *options).assert_outcomes(passed=7, deselected=55)


def test_a_warm_case_takes_one_copy_each_way(project, write_tests, double):
    write_tests("""
        @pytest.mark.parametrize("again", range(3))
        def test_it(gpu, again):
            open("hip.log", "w").close()
            x, y = np.ones(4, np.float32), gpu.out(4, "fp32")
            gpu.kernel(SOURCE, "copy").launch(x, y, 0, 16, grid=1, block=64)
            assert_close(y.numpy(), x)
    """)
    project.run("--kernel-backend=amd").assert_outcomes(passed=3)
    names = [name for _, _, name in double.calls() if "Event" not in name]
    # Further copies back are of the source's three writable variables.
    assert names[:3] == ["hipMemcpyHtoDAsync", "hipModuleLaunchKernel", "hipMemcpyDtoHAsync"]
    assert set(names[3:-1]) == {"hipMemcpyDtoHAsync"}
    assert names[-1] == "hipDeviceSynchronize"
    assert len(names) <= 7


def test_too_large_a_buffer_fails_one_test(project, write_tests, double):
    write_tests("""
        @pytest.mark.parametrize("size", [1 << 40, 1])
        def test_it(gpu, size):
            gpu.kernel(SOURCE, "bounded").launch(gpu.out(size, "int32"), grid=1, block=1)
    """)
    result = project.run("--kernel-backend=amd")
    result.assert_outcomes(failed=1, passed=1)
    result.stdout.fnmatch_lines(["*cannot allocate `y`, of * bytes: the GPU is out of memory*"])


def test_rocm_7_gives_the_cause_of_a_fault_despite_a_core_limit_of_0(project, write_tests, double):
    double.set("HIP_DOUBLE_FAULTS", "error")
    write_tests("""
        def test_it(gpu):
            gpu.kernel(SOURCE, "misbehave").launch(gpu.out(1, "int32"), 1, grid=1, block=1)
    """)
    result = project.run("--kernel-backend=amd")
    result.stdout.fnmatch_lines(["*out-of-bounds in `misbehave`*", "*Memory access fault*"])


def test_a_generic_target_runs_on_its_chips(project, write_tests, double, recent_hipcc):
    double.set("HIP_DOUBLE_CARDS", "gfx90a,gfx1035")
    write_tests("""
        def test_it(gpu):
            gpu.kernel(SOURCE, "bounded").launch(gpu.out(1, "int32"), grid=1, block=1)
    """)
    options = "--kernel-backend=amd", f"--kernel-hipcc={recent_hipcc}"
    project.run(*options, "--kernel-arch=gfx10-3-generic").assert_outcomes(passed=1)
    assert double.cards_used() == ["1"]
    project.run(*options, "--kernel-arch=gfx9-generic").stderr.fnmatch_lines(["*no gfx9-generic*"])


def test_assembly_is_loaded_like_any_code_object(project, manual, double):
    project.write("scale.s", manual("machine-code.md", "asm"))
    spec = manual("machine-code.md", "python", "scale.s")
    project.write("a_kernelspec.py", f"from pytest_kernels import *\n{spec}")
    project.run("--kernel-backend=amd", "-k", "factor2").assert_outcomes(passed=1)
    assert "hipModuleLaunchKernel" in {name for _, _, name in double.calls()}


def test_events_time_the_launch(double, builder):
    choice = choose("amd", [])
    backend = choice.open(choice.targets[0], builder)
    try:
        y = backend.allocate(Layout("y", (1,), np.dtype("int32")), None)
        outcome = backend.launch(Dispatch(bounded(builder), ONE, ONE, bytes(8), (Address(0, y),)))
    finally:
        backend.close()
    assert outcome.seconds > 0


def test_the_double_refuses_what_rocm_refuses(child, builder):
    def refusal(*step):
        with pytest.raises(DriverError) as caught:
            child.call(*step)
        return str(caught.value).rpartition(" ")[2].rstrip(")"), caught.value.kind

    def launch(pointer, grid=ONE, block=ONE, shared=0, offsets=(0,)):
        kernel = "m", bounded(builder).linkage_name
        shape = grid, block, shared, False
        return refusal("launch", kernel, shape, struct.pack("Q", pointer), offsets)

    address, invalid = child.call("allocate", 256), "hipErrorInvalidValue"
    foreign = bounded(builder, "gfx1030").code_object.read_bytes()
    assert refusal("load", "other", foreign) == ("hipErrorNoBinaryForGpu", None)
    assert refusal("prepare", "m", "absent") == ("hipErrorNotFound", None)
    assert child.call("variable", "m", "absent") is None
    assert refusal("upload", address, 0, 257) == refusal("free", address + 1) == (invalid, None)
    assert launch(12345) == launch(address, offsets=()) == (invalid, "bad-launch")
    assert launch(address, block=(2048, 1, 1)) == (invalid, "bad-launch")
    assert launch(address, shared=65537) == (invalid, "bad-launch")
    assert launch(address, block=(65, 1, 1)) == ("hipErrorLaunchFailure", "bad-launch")


LARGE_OFFSETS = """
    from pytest_kernels import Kernel, Launch, cdiv, ops

    right, wraps = (
        Kernel(
            op=ops.transpose,
            source={source!r},
            entry=f"transpose<{{offset}}, int>",
            args="x, y, rows, cols, ldx, ldy, batch",
            launch=lambda rows, cols, batch: Launch(grid=cdiv(batch * rows * cols, 64), block=64),
            smoke=dict(tile=8),
            unsupported={{"large_batch": "slow on the double"}},
        )
        for offset in ("int64_t", "int")
    )
"""


def test_large_offsets_run_where_they_fit_and_are_skipped_elsewhere(project, double):
    source = Path(__file__).parents[1] / "ops" / "large.hip"
    project.write("large_kernelspec.py", LARGE_OFFSETS.format(source=str(source)))
    # This holds three rows with a stride of 2³⁰, but not 2³² elements.
    double.set("HIP_DOUBLE_GIB", "13")
    result = project.run("--kernel-backend=amd", "-m", "extended", "-rsf")
    result.assert_outcomes(passed=2, failed=2, skipped=10)
    result.stdout.fnmatch_lines(["SKIPPED*`large_offsets` was not tested: *out of memory*"])
    result.stdout.no_fnmatch_line("FAILED*::right*")
