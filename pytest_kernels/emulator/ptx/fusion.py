"""Finds the sums that ptxas fuses with a product, which NVIDIA's compiler has left apart.

Neither may have a rounding modifier. ptxas fuses a product only if that removes it, so every use of
it must be such a sum in the same block, perhaps after a `mov` or a `neg`.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from pytest_kernels.emulator.ptx import register_uses
from pytest_kernels.emulator.ptx.syntax import Instruction, Register

_FLOATS = frozenset("f32 f64 f16 f16x2 bf16 bf16x2".split())


@dataclass
class _Product:
    modifiers: frozenset[str]
    # Each sum that uses it, and the index of that operand.
    sums: list[tuple[Instruction, int]] = field(default_factory=list)
    has_other_uses: bool = False


def mark_fused_sums(blocks: Collection[Sequence[Instruction]]) -> None:
    with_products = [block for block in blocks if any(map(_may_fuse, block))]
    live = (
        {name for block in blocks for name in register_uses.inputs_of(block)}
        if with_products
        else set()
    )
    for block in with_products:
        terms: dict[int, list[tuple[int, _Product]]] = defaultdict(list)
        for product in _products(block, live):
            for total, index in product.sums:
                terms[id(total)].append((index, product))
        # Scalar products with one use are fused first, and then the rest in the order of the sums.
        for is_first_pass, total in itertools.product((True, False), block):
            if not total.fused_operand and id(total) in terms:
                _choose(total, terms[id(total)], is_first_pass)


def _choose(total: Instruction, terms: Sequence[tuple[int, _Product]], is_first_pass: bool) -> None:
    """Of two products in one sum, ptxas prefers one that has no other use, and then the first."""
    choices = [(len(each.sums) > 1, index) for index, each in terms if not each.has_other_uses]
    is_packed = any(each.endswith("x2") for each in total.modifiers)
    if not choices or (is_first_pass and (is_packed or min(choices)[0])):
        return
    total.fused_operand = min(choices)[1]
    for index, product in terms:
        product.has_other_uses |= index != total.fused_operand


def _may_fuse(instruction: Instruction) -> bool:
    if instruction.opcode != "mul" or instruction.guard:
        return False
    others = {*instruction.modifiers} - {"ftz"}
    return len(others) == 1 and others <= _FLOATS


def _products(block: Sequence[Instruction], live: Collection[str]) -> list[_Product]:
    products: list[_Product] = []
    held: dict[str, _Product] = {}
    for instruction in block:
        if not held and not _may_fuse(instruction):
            continue
        read, result = register_uses.read_by(instruction), None
        uses = [(held[name], index) for name, index in read if name in held]
        for product, index in uses:
            if _is_sum(instruction, product) and index and sum(p is product for p, _ in uses) == 1:
                product.sums.append((instruction, index))
            elif _is_copy(instruction, product):
                result = product
            else:
                product.has_other_uses = True
        if _may_fuse(instruction):
            products.append(result := _Product(frozenset(instruction.modifiers)))
        for name in (register.name for register in register_uses.assigned_by(instruction)):
            held.pop(name, None)
            held.update({name: result} if result else {})
    for name, product in held.items():
        product.has_other_uses |= name in live
    return products


def _is_sum(instruction: Instruction, product: _Product) -> bool:
    modifiers = {*instruction.modifiers} - {"sat"}
    return instruction.opcode in ("add", "sub") and modifiers == product.modifiers


def _is_copy(instruction: Instruction, product: _Product) -> bool:
    if instruction.guard or not all(isinstance(each, Register) for each in instruction.operands):
        return False
    is_negation = instruction.opcode == "neg" and {*instruction.modifiers} == product.modifiers
    # ptxas has no negation of bf16x2 that it could fold.
    return (is_negation and "bf16x2" not in product.modifiers) or instruction.opcode == "mov"
