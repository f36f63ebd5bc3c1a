"""Lists, in each store, the loads of the same memory space that its value is computed from.

Stores of one value to one address are harmless, unless that value comes from the address itself,
as in `count += 1`. The core checks at run time whether a listed load read that address.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from pytest_kernels.emulator.lower import flow, memory
from pytest_kernels.emulator.lower.access_roles import Role
from pytest_kernels.emulator.lower.analysis import (
    ACROSS_LANES,
    EDGES,
    Sources,
    computes,
    operations,
)
from pytest_kernels.emulator.lower.code import Code, Constant, Reg, WaveOp

# Stands for every load, where a value comes through a call or a local variable in memory.
_ANY_LOAD = 0
_MOST_LISTED = 32


def assign(code: Code, sources: Sources, parameters: Sequence[Reg]) -> None:
    """A load's number is listed as it is if its last execution counts, and negated if any does."""
    ops = list(operations(code))
    untraceable = {*parameters, *_untraceable(code, ops)}
    numbered = 0
    for space in ("flat", "lds"):
        # lower/access_roles.py decides about atomic stores.
        scopes = memory.PLAIN, memory.VOLATILE
        stores = [o for o in ops if o.name == f"store_{space}" and o.imms[memory.SCOPE] in scopes]
        needed = sources.of(reg for op in stores for reg in op.ins[2:])
        # A value that is looked up in a table is computed from its index.
        lookups = [op for op in ops if _is_load(op) and not needed.isdisjoint(op.outs)]
        needed |= sources.of(op.ins[0] for op in lookups)
        loads = [op for op in ops if op.name == f"load_{space}" and not needed.isdisjoint(op.outs)]
        # Each register's loads, as a set of bits.
        direct = dict.fromkeys(untraceable & needed, 1 << _ANY_LOAD)
        for load in (op for op in loads if untraceable.isdisjoint(op.outs)):
            numbered = load.imms[memory.NUMBER] = numbered + 1
            direct |= dict.fromkeys(load.outs, 1 << numbered)
        if not direct:
            continue
        carried, shared = _propagate([op for op in ops if not needed.isdisjoint(op.outs)], direct)
        combined = 0
        for store in stores:
            # Lanes that have combined their values, as in a reduction, mean to store one result.
            own = ~_union(shared, store.ins[2:])
            if ~own:
                store.imms[memory.ROLES] |= Role.COMBINED
                combined |= ~own
            last, any_ = (_union(table, store.ins[2:]) & own for table in (direct, carried))
            if (last | any_).bit_count() > _MOST_LISTED:
                store.imms.append(_ANY_LOAD)
            else:
                store.imms += [*_numbers(last & ~any_), *(-number for number in _numbers(any_))]
        for load in (op for op in loads if combined >> op.imms[memory.NUMBER] & 1):
            load.imms[memory.ROLES] |= Role.COMBINED


def _is_load(op: WaveOp) -> bool:
    return op.name in ("load_flat", "load_lds")


def _untraceable(code: Code, ops: Sequence[WaveOp]) -> Iterator[Reg]:
    # At -O0, local variables are reached through flat pointers.
    in_stack = {reg for (kind, _, _), reg in code.constants.items() if kind == Constant.STACK_SLOT}
    for op in ops:
        is_local = op.name == "load_flat" and op.ins[0] in in_stack
        if is_local or op.name in ("call", "load_private"):
            yield from op.outs
        elif op.removable and not in_stack.isdisjoint(op.ins):
            in_stack.update(op.outs)


def _propagate(
    ops: Sequence[WaveOp], direct: dict[Reg, int]
) -> tuple[dict[Reg, int], dict[Reg, int]]:
    """Extends `direct` through arithmetic.

    Returns the loads that arrive through a phi, and those that arrive from another lane.
    """
    users: dict[Reg, list[Reg]] = defaultdict(list)
    carried: dict[Reg, int] = defaultdict(int)
    for op in ops:
        if op.name in EDGES:
            for phi, source in zip(op.outs, op.ins[1:], strict=True):
                users[source].append(phi)
                carried[phi] |= direct.get(source, 0)
        elif computes(op):
            direct |= dict.fromkeys(op.outs, _union(direct, op.ins))
            for source in op.ins:
                users[source] += op.outs
        elif _is_load(op):
            direct |= dict.fromkeys(op.outs, _union(direct, (op.ins[0], *op.outs)))
    graph: dict[Reg, Sequence[Reg]] = {reg: () for regs in users.values() for reg in regs}
    graph |= users
    cycles = flow.components(graph)

    def spread(table: dict[Reg, int]) -> dict[Reg, int]:
        for cycle in cycles:
            if bits := _union(table, cycle):
                for user in (user for reg in cycle for user in graph[reg]):
                    table[user] |= bits
        return table

    spread(carried)
    moved = (op.outs[0] for op in ops if op.name in ACROSS_LANES)
    return carried, spread(defaultdict(int, {reg: direct[reg] | carried[reg] for reg in moved}))


def _union(table: dict[Reg, int], regs: Sequence[Reg]) -> int:
    bits = 0
    for reg in regs:
        bits |= table.get(reg, 0)
    return bits


def _numbers(bits: int) -> Iterator[int]:
    while bits:
        yield (bits & -bits).bit_length() - 1
        bits &= bits - 1
