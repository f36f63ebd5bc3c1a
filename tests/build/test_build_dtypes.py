"""The types of <pytest_kernels/dtypes.h>."""

import ctypes
import re
import subprocess

import ml_dtypes
import numpy as np
import pytest

from pytest_kernels.build.toolchain import INCLUDE
from pytest_kernels.device import archs

FLAVOURS = {
    "3, true": ml_dtypes.float8_e4m3fnuz,
    "2, true": ml_dtypes.float8_e5m2fnuz,
    "3, false": ml_dtypes.float8_e4m3fn,
    "2, false": ml_dtypes.float8_e5m2,
}


@pytest.mark.parametrize(("arch", "fnuz"), [("gfx90a", True), ("gfx90c", True), ("gfx1030", False)])
def test_every_type_converts_and_fits_in_lds(each_shop, arch, fnuz):
    each_shop.write(
        "k.hip",
        """
        template <class T> __global__ void k(T* y) {
          __shared__ T tile[64];
          tile[threadIdx.x] = T(float(y[threadIdx.x]) * 2.f);
          __syncthreads();
          y[threadIdx.x] = tile[63 - threadIdx.x];
        }
        """,
    )
    names = {"__half": "fp16", "int8_t": "int8"} | {f"pk::{n}": n for n in ("bf16", "fp8", "bf8")}
    built = each_shop.batch(*(f"k<{name}>" for name in names), arch=arch)
    parameters = [instance.parameters[0] for instance in built.values()]
    assert [parameter.type.pointee for parameter in parameters] == list(names.values())
    for parameter in parameters[-2:]:
        assert ("fnuz" in parameter.spelling or "true" in parameter.spelling) == fnuz


def test_the_header_and_the_table_of_architectures_agree_on_the_flavour():
    header = (INCLUDE / "pytest_kernels/detail/fp8.h").read_text()
    fnuz = {name for name in archs.names_of("amd") if archs.modelled_target(name).fnuz}
    assert {name.replace("_", "-") for name in re.findall(r"__(gfx\w+?)__", header)} == fnuz


@pytest.mark.parametrize("arguments", FLAVOURS)
def test_our_8_bit_floats_agree_with_ml_dtypes(tmp_path, arguments):
    (tmp_path / "hip").mkdir()
    (tmp_path / "hip/hip_runtime.h").write_text("#define __host__\n#define __device__\n")
    (tmp_path / "convert.cpp").write_text(
        f"""
        #include <pytest_kernels/detail/float8.h>
        using T = pk::float8<{arguments}>;
        extern "C" void encode(float* x, T* y, int n) {{ while (n--) y[n] = T(x[n]); }}
        extern "C" void decode(T* x, float* y, int n) {{ while (n--) y[n] = float(x[n]); }}
        """
    )
    command = ["c++", "-shared", "-fPIC", "-I.", f"-I{INCLUDE}", "convert.cpp", "-o", "convert.so"]
    subprocess.run(command, cwd=tmp_path, check=True)
    library, dtype = ctypes.CDLL(str(tmp_path / "convert.so")), FLAVOURS[arguments]

    def convert(function, x, to):
        y = np.empty(x.size, to)
        function(ctypes.c_void_p(x.ctypes.data), ctypes.c_void_p(y.ctypes.data), x.size)
        return y

    codes = np.arange(256, dtype=np.uint8).view(dtype)
    np.testing.assert_array_equal(convert(library.decode, codes, np.float32), codes.astype("f4"))

    # The floats whose low half is zero, which include every tie, and their neighbours.
    high = np.arange(1 << 16, dtype=np.uint32) << 16
    x = np.concatenate([high, high + 1, high + 0xFFFF]).view(np.float32)
    largest = float(ml_dtypes.finfo(dtype).max)
    with np.errstate(invalid="ignore"):
        expected = np.where(np.isfinite(x), np.clip(x, -largest, largest), x).astype(dtype)
    actual, nan = convert(library.encode, x, dtype), np.isnan(expected.astype("f4"))
    assert np.isnan(actual[nan].astype("f4")).all()
    np.testing.assert_array_equal(actual[~nan].view("u1"), expected[~nan].view("u1"))
