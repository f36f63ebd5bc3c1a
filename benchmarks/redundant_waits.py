"""Says why a weakened wait does no harm, from the instructions and the cases that ran them.

This shares no rule with the emulator's checks, so that their silence is not its own proof.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from pytest_kernels.emulator.isa.blocks import Graph
from pytest_kernels.emulator.isa.syntax import Instruction

MOST = {"vmcnt": 63, "lgkmcnt": 15}
_QUEUES = {
    "vector": ("vmcnt", re.compile("global_|buffer_|scratch_|flat_")),
    "lds": ("lgkmcnt", re.compile("ds_|flat_")),
    "scalar": ("lgkmcnt", re.compile("s_(buffer_)?load|s_mem")),
}
_RETURNS = re.compile(
    r"_load_(?!lds)(?!.* lds)|ds_read|permute|swizzle|_rtn_|s_mem|atomic.* (glc|sc0)"
)
_READS_LDS = re.compile("ds_read|flat_load")
_WRITES_LDS = re.compile(r"ds_(?!read|b?permute|swizzle)|flat_(store|atomic)|.*[_ ]lds")

NOT_RUN = "no case runs it"
NOTHING_LEFT = "the weaker count leaves nothing more in flight"
COVERED_LATER = "a later wait covers the access before any use"
ONLY_STORES = "it leaves only writes in flight, and serves a fence"
USE_NOT_RUN = "no case takes a path from the access to a use"
ONE_WAVE = "it precedes a barrier, and the block has one wave"


def counts_of(wait: Instruction) -> dict[str, int]:
    return MOST | {
        name: int(n) for name, n in re.findall(r"(vmcnt|lgkmcnt)\((\d+)", wait.line.text)
    }


def _covers(counts: Mapping[str, int], queue: str, later: int) -> bool:
    count = counts[_QUEUES[queue][0]]
    return count == 0 if queue == "scalar" else later >= count


def _result(access: Instruction) -> set[int]:
    return set(access.operands[0].registers) if _RETURNS.search(access.line.text) else set()


class Paths:
    """The paths through a kernel, or with `runs`, those over the branches that were taken."""

    def __init__(self, graph: Graph, runs: Mapping[int, int] | None = None) -> None:
        self._at = {
            each.address: each
            for each in graph.instructions()
            if runs is None or each.address in runs
        }
        self._jumps = {
            b.instructions[-1].address: b.successors
            for b in graph.blocks.values()
            if b.instructions
        }
        # If only a branch leads to the instruction after it, and as often, it was never taken.
        entries = Counter(address for following in self._jumps.values() for address in following)
        for address, following in self._jumps.items() if runs else ():
            if (
                len(following) == 2
                and entries[following[-1]] == 1
                and runs.get(following[-1]) == runs.get(address)
            ):
                self._jumps[address] = following[-1:]
        # For each wait, the accesses that may reach it, each with the count of later ones.
        self._reaching = defaultdict(list)
        for access in self._at.values():
            for queue, (_, members) in _QUEUES.items():
                if members.match(access.mnemonic):
                    for each, later in self._in_flight(access, queue, 0, {}):
                        if each.mnemonic == "s_waitcnt":
                            self._reaching[each.address].append((access, queue, later))

    def _after(self, instruction: Instruction) -> list[Instruction]:
        following = self._jumps.get(instruction.address, [instruction.next])
        return [self._at[address] for address in following if address in self._at]

    def _in_flight(
        self, start: Instruction, queue: str, later: int, changed: Mapping[int, Mapping[str, int]]
    ) -> Iterator[tuple[Instruction, int]]:
        """The instructions after `start` that an access may be in flight at."""
        counter, members = _QUEUES[queue]
        fewest, stack = {}, [(each, later) for each in self._after(start)]
        while stack:
            each, later = stack.pop()
            if fewest.get(each.address, MOST[counter]) <= later:
                continue
            fewest[each.address] = later
            yield each, later
            if each.mnemonic == "s_waitcnt":
                if _covers(changed.get(each.address) or counts_of(each), queue, later):
                    continue
            elif queue != "scalar" and members.match(each.mnemonic):
                later += not each.mnemonic.startswith("flat_")
            stack += [(following, later) for following in self._after(each)]

    def _meets_after(self, barrier: Instruction, pattern: re.Pattern[str]) -> bool:
        seen, stack = set(), self._after(barrier)
        while stack:
            each = stack.pop()
            if pattern.match(each.line.text):
                return True
            if each.mnemonic != "s_barrier" and each.address not in seen:
                seen.add(each.address)
                stack += self._after(each)
        return False

    def _may_depend(self, access: Instruction, queue: str, each: Instruction, waves: int) -> bool:
        text = access.line.text
        if each.mnemonic == "s_barrier":
            writes = _WRITES_LDS.match(text)
            touches = writes or _READS_LDS.match(text)
            conflicts = [_WRITES_LDS, _READS_LDS] if writes else [_WRITES_LDS] if touches else []
            return waves > 1 and any(self._meets_after(each, kind) for kind in conflicts)
        if re.search("[_ ]lds", text):
            return each.mnemonic.startswith(("ds_", "flat_"))
        # A later load of an ordered queue may overwrite the register.
        follows = queue != "scalar" and _QUEUES[queue][1].match(each.mnemonic) and _result(each)
        operands = [operand.registers for operand in each.operands]
        # A packed source whose `op_sel_hi` is 0 takes both halves from its first register.
        if each.mnemonic.startswith("v_pk_") and "op_sel" not in each.modifiers:
            for n, bit in enumerate(re.findall("[01]", each.modifiers.get("op_sel_hi", "")), 1):
                operands[n] = operands[n] if bit == "1" else operands[n][:1]
        named = set(each.indexed).union(*operands[bool(follows) :])
        return not _result(access).isdisjoint(named)

    def why_redundant(self, wait: Instruction, weaker: Mapping[str, int], waves: int) -> str | None:
        left = [
            (access, queue, later)
            for access, queue, later in self._reaching[wait.address]
            if _covers(counts_of(wait), queue, later) and not _covers(weaker, queue, later)
        ]
        for access, queue, later in left:
            following = self._in_flight(wait, queue, later, {wait.address: weaker})
            if any(self._may_depend(access, queue, each, waves) for each, _ in following):
                return None
        if not left:
            return NOTHING_LEFT
        return COVERED_LATER if any(_result(access) for access, _, _ in left) else ONLY_STORES


# LLVM pads these cases too, though the guides ask for nothing. Each pattern is matched against the
# two instructions before an `s_nop` and the two after it, with `|` in its place.
_CAUTIONS = {
    "it ends a clause of memory instructions, for the replay of page faults": (
        r"(s_(buffer_)?load.*\n\|\ns_(buffer_)?load"
        r"|(global|buffer|flat|scratch)_.*\n\|\n(global|buffer|flat|scratch)_)"
    ),
    "the guide lets a mask be read as a carry at once": r"\|\n(.*\n)?v_(cndmask|addc|subb)",
    "LLVM takes a packed result for a shifted one": r"v_(pk|fma_mix).*\n\|",
    "the guide names `v_readlane`, but not `v_readfirstlane`": r"\|\nv_readfirstlane",
    "the guide does not name buffer loads to LDS": r"m0.*\n\|\nbuffer_load.* lds",
}


def why_unneeded(graph: Graph, nop: Instruction) -> str | None:
    lines = sorted(graph.instructions(), key=lambda each: each.address)
    at = lines.index(nop)
    around = ("|" if each is nop else each.line.text for each in lines[max(at - 2, 0) : at + 3])
    text = "\n".join(around)
    return next((why for why, pattern in _CAUTIONS.items() if re.search(pattern, text)), None)
