"""IR that few kernels hold either runs or is refused by name, with no traceback."""

import numpy as np
import pytest
from support.marked_lines import assert_cites_marks
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import NotEmulated
from pytest_kernels.device.stored_ir import disassemble
from pytest_kernels.emulator.llvm.ir.module import Module
from pytest_kernels.findings import SetupError

SOURCE = "unusual_ir.hip"


@on("recent gfx90a -O0")
def test_the_size_of_an_unknown_object_is_its_bound(gpu):
    y = gpu.out(2, "uint64")
    gpu.kernel(SOURCE, "object_sizes").launch(y, grid=1, block=1)
    assert y.numpy().tolist() == [2**64 - 1, 0]


@on("recent gfx90a -O0")
def test_vectors_are_compared_three_ways(gpu):
    x, y = np.int32([[1, -2, 3, 9], [2, -3, 3, -9]]), gpu.out(4, "int32")
    gpu.kernel(SOURCE, "three_way").launch(x, y, grid=1, block=1)
    assert y.numpy().tolist() == [-1, 1, 0, 1]


def assert_refused_only_when_run(gpu, name, words):
    kernel, y = gpu.kernel(SOURCE, name), gpu.inout(np.zeros(1, np.int32))
    kernel.launch(y, 0, grid=1, block=1)
    with pytest.raises(NotEmulated, match=words) as caught:
        kernel.launch(y, 4, grid=1, block=1)
    assert_cites_marks(caught.value, SOURCE, name)


@on("recent gfx90a -O0")
def test_an_array_of_variable_length_is_refused(gpu):
    assert_refused_only_when_run(gpu, "variable_length", "a local array of variable length")


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("%y = fadd float %x, one-half", "the IR `%y = fadd float %x, one-half`"),
        ("%y = fpext float %x to fp128", "the type `fp128`"),
    ],
)
def test_a_line_that_cannot_be_read_keeps_its_place(line, reason):
    module = Module(f"define void @f(float %x) {{\nentry:\n  {line}, !dbg !7\n  ret void\n}}")
    unread, last = module.function("f").blocks["entry"]
    assert (unread.opcode, unread.flags, unread.location) == ("unsupported", [reason], 7)
    assert last.opcode == "ret"


def test_old_bitcode_that_cannot_be_read_asks_for_a_new_build():
    with pytest.raises(SetupError, match="build it again"):
        disassemble(b"BC\xc0\xde" + bytes(60))
