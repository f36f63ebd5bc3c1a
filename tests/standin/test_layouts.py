"""The stand-in runtime restates parts of HIP and CUDA. These hold it to the real ones."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from pytest_kernels.build.compilers.nvidia.embedding import shared_runtime
from pytest_kernels.build.compilers.nvidia.nvcc import Nvcc
from pytest_kernels.build.toolchain import CompileSettings
from pytest_kernels.standin import preload

SOURCES = Path(__file__).parents[2] / "pytest_kernels/standin/library"
# What HIP 5.2 lacks, or has under another name.
NEWER = {
    *"hipMemcpyDeviceToDeviceNoCU hipDeviceAttributeHostRegisterSupported".split(),
    *"hipDeviceAttributeWallClockRate hipDeviceAttributeMemoryPoolSupportedHandleTypes".split(),
    *"hipErrorInvalidChannelDescriptor hipErrorInvalidTexture".split(),
    *"hipMemPoolProps.maxSize hipMemPoolProps.reserved hipPointerAttribute_t.type".split(),
}


@pytest.fixture(params=["system", "recent"])
def root(request):
    """The folder that has an installation's `include` and `lib`."""
    if request.param == "system":
        return Path(shutil.which("hipcc")).resolve().parents[1]
    hipcc = Path(request.getfixturevalue("recent_hipcc")).resolve()
    return next(hipcc.parent.glob("usr"), hipcc.parents[1])


def assertions(vendor, other):
    """`other` is the namespace of the version that is not being checked."""
    text = (SOURCES / vendor / "layouts.h").read_text()
    text = re.sub(rf"namespace {other} {{.*?// namespace {other}", "", text, flags=re.DOTALL)
    errors = re.findall(r'\{(\d+), "(\w+)"', (SOURCES / vendor / "errors.cpp").read_text())
    for name, number in [*re.findall(r"^  (\w+) = (\d+),", text, re.M), *map(reversed, errors)]:
        yield name, f"::{name} == {number}"
    for name, body in re.findall(r"struct (\w+) \{(.*?)\};", text, re.DOTALL):
        name = name.replace("DriverCopy", "HIP_MEMCPY3D")
        yield name, f"sizeof(ours::{name}) == sizeof(real::{name})"
        for field in re.findall(r"\b(?!unused)(\w+)(?:\[\d+\])?[,;]", body):
            for measure in ("offsetof({}, {})", "sizeof({}::{})"):
                sides = (measure.format(f"{side}::{name}", field) for side in ("ours", "real"))
                yield f"{name}.{field}", " == ".join(sides)


def test_layouts_and_numbers_are_those_of_the_headers(root, tmp_path):
    version = (root / "include/hip/hip_version.h").read_text()
    major = int(re.search(r"HIP_VERSION_MAJOR (\d+)", version)[1])
    # Only HIP's own headers are wanted, and not the C library beside them.
    (tmp_path / "hip").symlink_to(root / "include/hip")
    everything = assertions("hip", "v6" if major < 6 else "v5")
    kept = [test for name, test in everything if major >= 6 or name not in NEWER]
    assert len(kept) > 400
    source = f"""
        #include <hip/hip_runtime_api.h>
        #include "{SOURCES / "hip/layouts.h"}"
        namespace ours {{
          using namespace pk::standin::hip;
          using namespace pk::standin::hip::v{min(major, 6)};
        }}
        #define real
    """ + "\n".join(f"static_assert({test});" for test in kept)
    command = ["c++", "-std=c++17", "-fsyntax-only", "-D__HIP_PLATFORM_AMD__", "-I.", "-xc++", "-"]
    done = subprocess.run(command, input=source, cwd=tmp_path, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr


def exports(library):
    """The names that a library defines, and its symbol versions."""
    listing = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    return {line.split()[-1].partition("@")[0] for line in listing.splitlines()}


def test_everything_that_hip_exports_is_defined(root):
    folder = preload.FOLDER
    ours = exports(folder / "libpytest_kernels_runtime.so") | exports(folder / "libamdhip64.so.7")
    patterns = [
        f"lib{under}/lib{name}.so" for under in ("", "/*") for name in ("amdhip64", "hiprtc")
    ]
    libraries = [path for pattern in patterns for path in root.glob(pattern)]
    assert libraries
    assert set().union(*map(exports, libraries)) - ours == set()


@pytest.fixture(scope="module")
def toolkit():
    return Nvcc().inspect(CompileSettings("sm_80", (), Path.cwd()), 120)


def check_cudas_layouts(major, folders):
    # CUDA 13 ends the first with reserved words, and adds the second.
    differs = (
        "cudaPointerAttributes" if major >= 13 else "cudaLaunchAttributeNvlinkUtilCentricScheduling"
    )
    everything = assertions("cuda", "v13" if major < 13 else "v12")
    kept = [test for name, test in everything if name != differs]
    assert len(kept) > 300
    source = f"""
        #include <cuda_runtime_api.h>
        #include "cuda/layouts.h"
        namespace ours {{
          using namespace pk::standin::cuda;
          using namespace pk::standin::cuda::v{major};
        }}
        #define real
    """ + "\n".join(f"static_assert({test});" for test in kept)
    command = ["c++", "-std=c++17", "-fsyntax-only", f"-I{SOURCES}", "-xc++", "-"]
    done = subprocess.run(
        [*command, *(f"-I{each}" for each in folders)], input=source, text=True, capture_output=True
    )
    assert done.returncode == 0, done.stderr


def test_cudas_layouts_and_numbers_are_those_of_the_headers(toolkit):
    major = int(re.search(r"release (\d+)", toolkit.version)[1])
    folders = [each for each in toolkit.system_dirs if Path(each, "cuda_runtime_api.h").is_file()]
    check_cudas_layouts(major, folders)


def test_everything_that_cuda_exports_is_defined(toolkit):
    runtime = shared_runtime(toolkit)
    ours = exports(preload.FOLDER / "libpytest_kernels_runtime.so")
    assert exports(runtime) - ours - exports(preload.FOLDER / runtime.name) == set()
