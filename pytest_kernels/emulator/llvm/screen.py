"""Slices a checked kernel down to a *screen*: the code that decides whether any check can fail.

A screen writes no shared memory, and the core hides the writable buffers from it. If it runs
without a finding of any kind, the whole checked kernel would find nothing, and need not run.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from pytest_kernels.device import markers
from pytest_kernels.device.markers import Marker
from pytest_kernels.emulator.llvm import graphs
from pytest_kernels.emulator.llvm.choices import call
from pytest_kernels.emulator.llvm.ir.module import Module
from pytest_kernels.emulator.llvm.ir.parser import CASTS
from pytest_kernels.emulator.llvm.ir.syntax import Function, Instruction, Operand
from pytest_kernels.emulator.lower.types import CONSTANT, PRIVATE, VOID, Scalar

PROBE = "llvm.pk.probe"

# The operands through which each opcode passes undefined bits, whatever the others hold.
_MOVED = {
    **dict.fromkeys((*CASTS, "freeze", "extractelement", "extractvalue"), slice(1)),
    **dict.fromkeys(("insertelement", "insertvalue", "shufflevector"), slice(2)),
    "select": slice(1, None),
    "phi": slice(None),
}
_WITH_LITERAL = frozenset("and or mul shl lshr ashr".split())

# What a screen can need of an instruction, given by its `id`: its result, or only whether that is
# defined. Of a block, given by its label, it can need to know which lanes run it.
_VALUE, _DEFINEDNESS, _BLOCK = range(3)
_Need = tuple[int, int | str]


def screen_of(module: Module, kernel: Function) -> Function | None:
    """The screen of a kernel that calls no checked function, or None if it needs the whole."""
    return _Slicer(module, kernel).run()


class _Slicer:
    def __init__(self, module: Module, kernel: Function) -> None:
        self._module, self._kernel = module, kernel
        self._all = {id(i): i for i in graphs.instructions(kernel)}
        self._labels = {id(i): label for label, block in kernel.blocks.items() for i in block}
        self._definitions = {i.result: i for i in self._all.values() if i.result}
        self._users = graphs.users(kernel)
        self._joins, self._before = graphs.joins(kernel), graphs.predecessors(kernel)
        self._controllers = self._find_controllers()
        # For each access to a stack slot whose address does not escape: all of that slot's.
        self._slots: dict[int, list[Instruction]] = {}
        for instruction in self._all.values():
            if instruction.opcode == "alloca":
                accesses = self._accesses(instruction)
                self._slots |= {id(access): accesses for access in accesses}
        self._markers = {
            key: marker
            for key, instruction in self._all.items()
            if (marker := Marker.named(graphs.callee(instruction)))
        }
        sources = (key for key, m in self._markers.items() if m.kind in markers.UNDEFINED)
        # The instructions that may pass on a marker's undefined value.
        self._carriers = graphs.reach(sources, self._carried_to)

    def run(self) -> Function | None:
        probed = {
            id(user): operands
            for key in self._carriers
            for user in self._users.get(self._all[key].result, ())
            if (operands := self._consumed(user))
        }
        roots: list[_Need] = [(_BLOCK, self._labels[key]) for key in probed]
        for operands in probed.values():
            roots += self._operand_needs(_DEFINEDNESS, operands)
        failures = {key: m for key, m in self._markers.items() if m.kind not in markers.UNDEFINED}
        redundant = [(_VALUE, key) for key, marker in failures.items() if marker.is_redundant]
        roots += [(_VALUE, key) for key, marker in failures.items() if not marker.is_redundant]
        if redundant:
            # The real kernel's access is checked anyway, so these are not worth reading data for.
            roots += {*redundant} - self._dependent_on_data(redundant)
        needs = graphs.reach(roots, self._needs)
        if any(kind == _VALUE and self._is_opaque(key) for kind, key in needs):
            return None
        blocks = {label: list(self._kept(label, needs, probed)) for label in self._kernel.blocks}
        return replace(self._kernel, blocks=blocks)

    def _find_controllers(self) -> dict[str, set[str]]:
        """For each block, the blocks whose branches decide whether it runs."""
        found = defaultdict(set)
        for label, block in self._kernel.blocks.items():
            for target in block[-1].labels:
                if target not in self._joins:
                    found[target].add(label)
                while target in self._joins and target != self._joins[label]:
                    found[target].add(label)
                    target = self._joins[target]
        return found

    def _accesses(self, slot: Instruction) -> list[Instruction]:
        """The loads and stores of a stack slot, or none if its address has any other use."""

        def derived(name: str) -> Iterator[str]:
            return (i.result for i in self._users[name] if i.opcode == "getelementptr")

        found = []
        for name in graphs.reach([slot.result], derived):
            for user in self._users[name]:
                callee = graphs.callee(user)
                is_store = user.opcode == "store" and user.operands[0].payload != name
                if is_store or user.opcode == "load" or callee.startswith("llvm.memset"):
                    found.append(user)
                elif user.opcode != "getelementptr" and not callee.startswith("llvm.lifetime"):
                    return []
        return found

    def _moved(self, instruction: Instruction) -> range:
        """The indices of the operands whose bits the instruction only moves."""
        operands, opcode = instruction.operands, instruction.opcode
        if id(instruction) in self._slots:
            return {"load": range(0), "store": range(1)}.get(opcode, range(1, 2))
        if opcode in _WITH_LITERAL and operands[1].kind == "literal":
            return range(1)
        return range(len(operands))[_MOVED.get(opcode, slice(0))]

    def _carried_to(self, key: int) -> Iterator[int]:
        instruction = self._all[key]
        if not instruction.result:
            yield from (id(i) for i in self._slots[key] if i.opcode == "load")
        for user in self._users.get(instruction.result, ()):
            moved = (user.operands[index] for index in self._moved(user))
            if any(o.kind == "local" and o.payload == instruction.result for o in moved):
                yield id(user)

    def _source(self, operand: Operand) -> int | None:
        is_computed = operand.kind == "local" and operand.payload in self._definitions
        return id(self._definitions[operand.payload]) if is_computed else None

    def _consumed(self, instruction: Instruction) -> list[Operand]:
        """The operands that may be undefined, and that the instruction does more than move."""
        moved = self._moved(instruction)
        return [
            operand
            for index, operand in enumerate(instruction.operands)
            if index not in moved and self._source(operand) in self._carriers
        ]

    def _operand_needs(self, kind: int, operands: Iterable[Operand]) -> Iterator[_Need]:
        for key in filter(None, map(self._source, operands)):
            if kind == _VALUE or key in self._carriers:
                yield kind, key

    def _branch(self, label: str) -> _Need:
        return _VALUE, id(self._kernel.blocks[label][-1])

    def _needs(self, need: _Need) -> Iterator[_Need]:
        kind, key = need
        if isinstance(key, str):
            yield from map(self._branch, self._controllers[key])
            return
        instruction = self._all[key]
        yield _BLOCK, self._labels[key]
        moved = self._moved(instruction)
        for index, operand in enumerate(instruction.operands):
            yield from self._operand_needs(kind if index in moved else _VALUE, [operand])
        if instruction.opcode == "phi":
            yield from map(self._branch, instruction.labels)
        if instruction.opcode == "load":
            yield from ((kind, id(i)) for i in self._slots.get(key, ()) if i.opcode != "load")

    def _dependent_on_data(self, roots: Iterable[_Need]) -> set[_Need]:
        needed_by = defaultdict(list)
        needs = graphs.reach(roots, self._needs)
        for need in needs:
            for other in self._needs(need):
                needed_by[other].append(need)
        data = (n for n in needs if n[0] == _VALUE and (self._is_opaque(n[1]) or self._loads(n[1])))
        return graphs.reach(data, needed_by.__getitem__)

    def _loads(self, key: int | str) -> bool:
        instruction = self._all[int(key)]
        type_ = instruction.operands[0].type if instruction.opcode == "load" else None
        return isinstance(type_, Scalar) and type_.space not in (CONSTANT, PRIVATE)

    def _is_opaque(self, key: int | str) -> bool:
        """Whether the instruction's result may depend on effects that a screen leaves out."""
        instruction = self._all[int(key)]
        if instruction.opcode != "call":
            return instruction.opcode in ("atomicrmw", "cmpxchg")
        if key in self._markers or key in self._slots:
            return False
        if instruction.assembly:
            return "~{memory}" in instruction.assembly[1]
        name = graphs.callee(instruction)
        return not name.startswith("llvm.") and not self._module.is_pure(name)

    def _kept(
        self, label: str, needs: set[_Need], probed: dict[int, list[Operand]]
    ) -> Iterator[Instruction]:
        block = self._kernel.blocks[label]
        for instruction in block:
            key = id(instruction)
            if key in probed:
                yield call(PROBE, "", VOID, probed[key], instruction.location)
            if (_VALUE, key) in needs:
                yield instruction
            elif (_DEFINEDNESS, key) in needs:
                yield replace(instruction, operands=list(self._without_data(instruction)))
        if self._branch(label) not in needs:
            join = self._joins.get(label)
            yield Instruction("br", labels=[join]) if join else Instruction("ret")

    def _without_data(self, instruction: Instruction) -> Iterator[Operand]:
        moved = self._moved(instruction)
        for index, operand in enumerate(instruction.operands):
            is_data = index in moved and self._source(operand) not in self._carriers
            yield Operand(operand.type, "zero") if is_data else operand
