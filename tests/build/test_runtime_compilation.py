"""Sources from hiprtc. tests/standin/test_modules.py runs the results."""

import pytest

from pytest_kernels.build.compilers.amd import hiprtc
from pytest_kernels.build.embedded import architectures
from pytest_kernels.build.runtime_compilation import RuntimeSource, compile_at_run_time
from pytest_kernels.findings import NotEmulated


def compiled(shop, text, **more):
    source = RuntimeSource("a b.cu", text.encode(), shop.folder, **more)
    return compile_at_run_time(source, "gfx90a", shop.builder())


def test_a_result_is_reused_until_a_header_on_disk_changes(shop, spy):
    options = ("--hiprtc-no-builtin-header", "-Iinc", "--gpu-architecture=gfx1030:xnack-")
    text = '#include "n.h"\ntemplate <int> __attribute__((global)) void k() {}'

    def names():
        spy.reset()
        result = compiled(shop, text, options=(*options, "-nogpuinc"), expressions=("k<N>",))
        assert architectures(result.code) == ["gfx1030"]
        # The first call only asks the compiler about itself.
        return result.names, spy.lines.count("call") - 1

    shop.write("inc/n.h", "#define N 1")
    assert names() == (("_Z1kILi1EEvv",), 1)
    assert names() == (("_Z1kILi1EEvv",), 0)
    shop.write("inc/n.h", "#define N 2")
    assert names() == (("_Z1kILi2EEvv",), 1)


def test_without_a_builtin_header_the_ordinary_ones_serve(shop, monkeypatch):
    monkeypatch.setattr(hiprtc, "builtin_header", lambda tools: None)
    result = compiled(shop, "__global__ void k(__half* y) { y[threadIdx.x] = __float2half(1); }")
    assert result.code, result.log


def test_bad_input(shop):
    options = ("--hiprtc-no-builtin-header",)
    outside = compiled(shop, "", options=options, headers={"a/../../b.h": b""})
    assert (outside.code, "`a/../../b.h` leads outside" in outside.log) == (b"", True)
    unknown = compiled(shop, "", options=(*options, "--no-such-option"))
    assert (unknown.code, "--no-such-option" in unknown.log) == (b"", True)
    with pytest.raises(NotEmulated, match="-fgpu-rdc"):
        compiled(shop, "", options=("-fgpu-rdc",))
