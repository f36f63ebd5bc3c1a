"""`ldmatrix`, `stmatrix` and `movmatrix`, which move 8 × 8 matrices of 16-bit elements."""

from __future__ import annotations

from dataclasses import replace

from pytest_kernels.emulator.lower import memory
from pytest_kernels.emulator.lower.code import TRUE
from pytest_kernels.emulator.ptx import fragments
from pytest_kernels.emulator.ptx.step import Step, lowers

_ROW_BYTES = 16


def _take_form(step: Step) -> bool:
    """Returns whether the matrices are transposed."""
    fragments.take_whole_warp(step)
    step.need("m8n8")
    step.need("b16")
    return bool(step.take("trans"))


def _rows(step: Step, operand: int) -> tuple[memory.Place, int]:
    """Lane 8n + r has the address of row r of matrix n. Also gives the number of matrices."""
    count = int(step.need("x1", "x2", "x4")[1])
    place = step.place(operand, step.take("shared", "shared::cta"), _ROW_BYTES)
    has_row = step.code.per_lane(lambda lane: lane < 8 * count) if count < 4 else TRUE
    return replace(place, condition=has_row), count


def _element(lane: int, half: int, is_transposed: bool) -> tuple[int, int]:
    """The row and column that half of a lane's register holds."""
    row, column = lane // 4, lane % 4 * 2 + half
    return (column, row) if is_transposed else (row, column)


def _holder(row: int, column: int, is_transposed: bool) -> tuple[int, int]:
    row, column = (column, row) if is_transposed else (row, column)
    return 4 * row + column // 2, column % 2


@lowers("ldmatrix")
def _load(step: Step) -> None:
    is_transposed, (place, count) = _take_form(step), _rows(step, 1)

    def source(matrix: int, lane: int, half: int) -> tuple[int, int, int]:
        row, column = _element(lane, half, is_transposed)
        return column // 2, 8 * matrix + row, column % 2

    rows = memory.load_words(step.code, place, _ROW_BYTES)
    fragments.set_registers(step, 0, fragments.rearrange(step.code, rows, count, source), "b16")


@lowers("stmatrix")
def _store(step: Step) -> None:
    is_transposed, (place, count) = _take_form(step), _rows(step, 0)

    def source(word: int, lane: int, half: int) -> tuple[int, int, int]:
        return lane // 8 % count, *_holder(lane % 8, 2 * word + half, is_transposed)

    rows = fragments.rearrange(step.code, fragments.registers(step, 1, "b16"), 4, source)
    memory.store_words(step.code, place, _ROW_BYTES, rows)


@lowers("movmatrix")
def _transpose(step: Step) -> None:
    is_transposed = _take_form(step)

    def source(_: int, lane: int, half: int) -> tuple[int, int, int]:
        return 0, *_holder(*_element(lane, half, is_transposed), False)

    step.set(0, fragments.rearrange(step.code, [step.get(1, "b32")], 1, source)[0], "b32")
