"""Cuts the code that a kernel can reach into basic blocks.

Callees are part of the one graph, as they share the kernel's registers. A jump through a register
has an edge to each address that the register may hold, and a launch fails if it holds another.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from pytest_kernels.device.disassembly import Disassembly
from pytest_kernels.emulator.isa import addresses, effects, indexing, syntax
from pytest_kernels.emulator.isa.syntax import Instruction

ENTRY = "entry"
CALLS = ("s_swappc_b64", "s_call_b64")
_INDIRECT = ("s_swappc_b64", "s_setpc_b64")
_ENDS = ("s_endpgm", "s_branch", "s_setpc_b64")


@dataclass(frozen=True)
class Block:
    # It is empty if a wave would run into something that is not code.
    instructions: list[Instruction]
    # The addresses at which a wave may go on. That of a branch which is not taken comes last.
    successors: list[int]


@dataclass(frozen=True)
class Graph:
    # By label. The first is `ENTRY`, an empty block that leads to the first instruction.
    blocks: dict[str, Block]
    # For each instruction that completes an address relative to the program counter, that address.
    computed: dict[int, int]

    def successors(self) -> dict[str, list[str]]:
        return {name: list(map(label, block.successors)) for name, block in self.blocks.items()}

    def instructions(self) -> Iterator[Instruction]:
        return (each for block in self.blocks.values() for each in block.instructions)


def label(address: int) -> str:
    return f"{address:#x}"


def graph_from(disassembly: Disassembly, start: int, vgprs: int) -> Graph:
    return _Search(disassembly, vgprs).run(start)


def _is_jump(instruction: Instruction) -> bool:
    mnemonic = instruction.mnemonic
    return mnemonic in (*_ENDS, *CALLS, "s_trap") or mnemonic.startswith("s_cbranch")


class _Search:
    def __init__(self, disassembly: Disassembly, vgprs: int) -> None:
        self._disassembly, self._vgprs = disassembly, vgprs
        self._parsed: dict[int, Instruction] = {}
        self._before: dict[int, Instruction] = {}
        self._computed: dict[int, int] = {}
        self._targets: dict[int, list[int]] = defaultdict(list)

    def run(self, start: int) -> Graph:
        reached = self._resolve_indirect(start)
        jumps = [each for each in reached if _is_jump(each)]
        leaders = {start, *(to for each in jumps for to in self._successors(each))}
        blocks = {label(first): self._block(first, leaders) for first in sorted(leaders)}
        return Graph({ENTRY: Block([], [start]), **blocks}, self._computed)

    def _at(self, address: int) -> Instruction | None:
        if address not in self._parsed and (line := self._disassembly.lines.get(address)):
            instruction = self._parsed[address] = syntax.parse(address, line)
            self._before[instruction.next] = instruction
            is_start = instruction.mnemonic == "s_getpc_b64"
            if is_start and (found := addresses.computed(self._at, instruction)):
                self._computed[found[0]] = found[1]
        return self._parsed.get(address)

    def _successors(self, instruction: Instruction) -> list[int]:
        mnemonic = instruction.mnemonic
        if mnemonic in _INDIRECT:
            return self._targets[instruction.address]
        if mnemonic in ("s_branch", "s_call_b64"):
            return [addresses.branch_target(instruction)]
        if mnemonic.startswith("s_cbranch"):
            return [addresses.branch_target(instruction), instruction.next]
        return [] if mnemonic in _ENDS else [instruction.next]

    def _walk(self, start: int, enters_calls: bool) -> list[Instruction]:
        found, seen, pending = [], {start}, [start]
        while pending:
            if (instruction := self._at(pending.pop())) is None:
                continue
            found.append(instruction)
            following = self._successors(instruction)
            if instruction.mnemonic in CALLS:
                following = [instruction.next, *(following if enters_calls else ())]
            elif not enters_calls and instruction.mnemonic == "s_setpc_b64":
                following = [to for to in following if not self._is_return_site(to)]
            pending += (to for to in following if to not in seen)
            seen.update(following)
        return found

    def _is_return_site(self, address: int) -> bool:
        return address in self._before and self._before[address].mnemonic in CALLS

    def _resolve_indirect(self, start: int) -> list[Instruction]:
        """Adds targets to the indirect jumps until they lead to no new code."""
        while True:
            reached, before = self._walk(start, True), sum(map(len, self._targets.values()))
            jumps = [each for each in reached if each.mnemonic in _INDIRECT]
            fixed = {each.address: self._fixed_target(each) for each in jumps}
            kept, calls = self._kept_addresses(), [e for e in reached if e.mnemonic in CALLS]
            # A jump through the registers that calls save their return address in only returns.
            links = {call.operands[0].registers for call in calls}
            for jump in jumps:
                if (target := fixed[jump.address]) is not None:
                    self._add_targets(jump.address, [target])
                elif jump.mnemonic in CALLS or jump.operands[0].registers not in links:
                    self._add_targets(jump.address, kept)
            return_sites = defaultdict(list)
            for call in calls:
                for callee in self._successors(call):
                    return_sites[callee].append(call.next)
            for callee, sites in return_sites.items():
                for each in self._walk(callee, False):
                    if each.mnemonic == "s_setpc_b64" and fixed.get(each.address, 0) is None:
                        self._add_targets(each.address, sites)
            if sum(map(len, self._targets.values())) == before:
                return reached

    def _add_targets(self, address: int, targets: Iterable[int]) -> None:
        self._targets[address] = sorted({*self._targets[address], *targets})

    def _fixed_target(self, jump: Instruction) -> int | None:
        """The target, if the straight-line code before the jump computes it."""
        instruction, high = self._before.get(jump.address), jump.operands[-1].registers[-1:]
        while high and instruction and not _is_jump(instruction):
            if high[0] in effects.writes(instruction):
                return self._computed.get(instruction.address)
            instruction = self._before.get(instruction.address)
        return None

    def _kept_addresses(self) -> list[int]:
        """The code that a register may point to long after its address was computed."""
        objects = self._disassembly.objects
        stored = (target for each in objects for _, target in each.pointers)
        computed = (to for at, to in list(self._computed.items()) if not self._is_long_branch(at))
        kernels = {each.address for each in self._disassembly.kernels.values()}
        return [to for to in {*stored, *computed} - kernels if to in self._disassembly.lines]

    def _is_long_branch(self, address: int) -> bool:
        following = self._at(self._parsed[address].next)
        return following is not None and following.mnemonic == "s_setpc_b64"

    def _block(self, address: int, leaders: set[int]) -> Block:
        instructions: list[Instruction] = []
        successors: list[int] = []
        while instruction := self._at(address):
            instructions.append(instruction)
            address = instruction.next
            if _is_jump(instruction) or address in leaders:
                successors = self._successors(instruction)
                break
        return Block(list(indexing.mark(instructions, self._vgprs)), successors)
