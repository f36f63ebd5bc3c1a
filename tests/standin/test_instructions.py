"""The operands of instructions that the CPU running the tests may lack."""

import pytest

pytest.importorskip("iced_x86")

from pytest_kernels.standin.instructions import decode, keeps_arguments

RAX, RSP, RSI, RDI = 0, 4, 6, 7


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        pytest.param("8b0510000000", [dict(base=-1, displacement=0x1016, size=4)], id="relative"),
        pytest.param("50", [dict(base=RSP, displacement=2**64 - 8, writes=True)], id="push"),
        pytest.param("f348a5", [dict(base=RDI, size=8), dict(base=RSI, size=8)], id="rep movsq"),
        pytest.param("488d07", [], id="lea"),
        pytest.param("62e17f297f00", [dict(base=RAX, size=1, count=32, opmask=1)], id="vmovdqu8"),
        pytest.param("c4e2752c07", [dict(size=4, count=8, vector_mask=1)], id="vmaskmovps"),
        pytest.param("62f27d4a8b07", [dict(count=16, opmask=2, is_packed=True)], id="vpcompressd"),
        pytest.param(
            "62f27d49a1048f",
            [dict(index=1, index_bytes=8, size=4, count=8, opmask=1, writes=True)],
            id="vpscatterqd",
        ),
    ],
)
def test_operands(code, expected):
    operands = decode(bytes.fromhex(code), 0x1000)["operands"]
    for operand, fields in zip(operands, expected, strict=True):
        assert {name: operand[name] for name in fields} == fields


@pytest.mark.parametrize(("code", "keeps"), [("89f8", True), ("4883e6e0", False), ("c3", False)])
def test_keeping_arguments(code, keeps):
    assert keeps_arguments(bytes.fromhex(code)) == keeps
