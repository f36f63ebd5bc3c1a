"""Emits the operations that find a missing `s_waitcnt`. core/ops/waits.cpp runs them.

A load in assembly gets a *ticket*, which is its place in the order of its hardware counter. The
ticket follows the result through copies and phis, and any other use checks that it is complete.
Every function here does nothing unless `code.waits` is set.
"""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from pytest_kernels.emulator.lower import memory
from pytest_kernels.emulator.lower.analysis import ACROSS_LANES
from pytest_kernels.emulator.lower.code import ZERO, Code, Reg, WaitRecords, WaveOp
from pytest_kernels.emulator.lower.memory import Place

# The hardware counters: vmcnt, which gfx12 calls loadcnt, and lgkmcnt, which it calls dscnt.
COUNTERS = VMEM, LDS = range(2)
# Who made an access.
_COMPILER, _ASSEMBLY, _LDS_LOAD = range(3)

# These only regroup bits, which needs no instruction if the compiler keeps them in place.
_COPIES = frozenset("move freeze extract append pair low high".split())
_SELECTS = ("select32", "select64")
_ACCESSES = frozenset(f"{v}_{s}" for v in ("load", "store", "atomic") for s in ("flat", "lds"))

# The register that holds a value's ticket, for each counter that may be loading it.
Tickets = Mapping[int, Reg]


def gfx9_counts(bits: int) -> tuple[int, int]:
    """The count that the operand of an `s_waitcnt` gives each of `COUNTERS`."""
    return bits & 15 | bits >> 10 & 48, bits >> 8 & 15


def issue(code: Code, conditions: Mapping[int, Reg], results: Iterable[Reg]) -> None:
    """Counts an instruction in assembly in each counter whose condition holds."""
    if code.waits:
        tickets = {counter: code.register() for counter in conditions}
        for counter, condition in conditions.items():
            code.emit("issue", [condition], [tickets[counter]], [counter])
        code.waits.tickets |= dict.fromkeys(results, tickets)


def mark_assembly(code: Code, ops: Iterable[WaveOp]) -> None:
    if code.waits:
        code.waits.issuers.update({op: _ASSEMBLY for op in ops if op not in code.waits.issuers})


def keep_masked(code: Code, selects: Iterable[Reg]) -> None:
    """Notes selects that stand for `exec`. They leave a register alone, so they do not use it."""
    if code.waits:
        code.waits.masked.update(selects)


def issue_lds_load(
    code: Code, place: Place, stride: int, words: Sequence[Reg], is_builtin: bool
) -> None:
    """Counts a load directly to LDS, whose store is the last operation emitted."""
    if code.waits:
        ops = code.blocks[-1][-1], *(code.definitions[word] for word in words)
        code.waits.issuers.update(dict.fromkeys(ops, _LDS_LOAD))
        imms = place.displacement, stride, 4 * len(words), is_builtin
        code.emit("issue_lds_load", [place.address], imms=imms)


def wait(code: Code, counter: int, left: int) -> None:
    if code.waits:
        code.emit("wait_count", imms=(counter, left))


def add_checks(code: Code) -> None:
    """Adds the checks to a function that is otherwise complete."""
    if code.waits:
        _Checks(code, code.waits).run()


def _speculated(code: Code) -> set[WaveOp]:
    """The operations whose results only selects use, with no wait between.

    The optimiser makes these from conditional code, so only lanes that choose them use them.
    """
    uses = Counter(reg for block in code.blocks for op in block for reg in op.ins)
    found = set()
    for block in code.blocks:
        optional: Counter[Reg] = Counter()
        for op in reversed(block):
            if op.name in ("wait_count", "call"):
                optional.clear()
            elif (
                op.removable
                and op.name not in ACROSS_LANES
                and all(optional[reg] == uses[reg] for reg in op.outs)
            ):
                found.add(op)
                optional.update(op.ins)
            elif op.name in _SELECTS:
                optional.update(op.ins[1:])
    return found


class _Checks:
    def __init__(self, code: Code, records: WaitRecords) -> None:
        self._code, self._records = code, records
        self._speculated = _speculated(code)
        self._tickets: dict[Reg, Tickets] = {**self._phi_tickets(), **records.tickets}

    def _copies(self, op: WaveOp) -> Iterator[tuple[Reg, Reg]]:
        """Each (source, result) between which the operation only moves bits."""
        if op.name == "branch":
            yield from zip(op.ins[1:], op.outs, strict=True)
        elif op.name in _COPIES or self._is_masked(op):
            yield from ((source, op.outs[0]) for source in op.ins)

    def _is_masked(self, op: WaveOp) -> bool:
        return op.name in _SELECTS and op.outs[0] in self._records.masked

    def _phi_tickets(self) -> dict[Reg, dict[int, Reg]]:
        """Gives a ticket phi to each phi that a load's result can reach."""
        copied_to, phis = defaultdict(list), set[Reg]()
        for op in (op for block in self._code.blocks for op in block):
            phis.update(op.outs if op.name == "branch" else ())
            for source, result in self._copies(op):
                copied_to[source].append(result)
        found: dict[Reg, dict[int, Reg]] = defaultdict(dict)
        for counter in COUNTERS:
            pending = [reg for reg, held in self._records.tickets.items() if counter in held]
            reached = set(pending)
            while pending:
                new = set(copied_to[pending.pop()]) - reached
                reached |= new
                pending += new
            for phi in sorted(reached & phis):
                found[phi][counter] = self._code.register()
        return found

    def run(self) -> None:
        code = self._code
        blocks, code.blocks = code.blocks, []
        for block in blocks:
            code.start_block()
            checked: set[Reg] = set()
            for op in block:
                code.site = op.site
                for tickets in self._follow(op):
                    for counter, ticket in tickets.items():
                        if ticket not in checked:
                            checked.add(ticket)
                            code.emit("require_loaded", [ticket], imms=[counter])
                if op.name in _ACCESSES:
                    self._check_access(op)
                code.blocks[-1].append(op)

    def _follow(self, op: WaveOp) -> list[Tickets]:
        """Gives the operation's results their tickets, and returns the tickets that it uses."""
        held = [self._tickets.get(reg, {}) for reg in op.ins]
        if op.name == "branch":
            self._pass_along_edge(op)
            return held[:1]
        if op.name == "loop" or not any(held):
            return []
        if op.name in _SELECTS:
            held = [held[0], self._chosen(op.ins[0], *held[1:])]
        if op.name in _COPIES or op in self._speculated or self._is_masked(op):
            for reg in op.outs:
                self._tickets.setdefault(reg, self._latest(held))
            return []
        return held

    def _chosen(self, condition: Reg, yes: Tickets, no: Tickets) -> Tickets:
        return {
            counter: self._code.select(condition, yes.get(counter, ZERO), no.get(counter, ZERO))
            for counter in sorted({*yes, *no})
        }

    def _latest(self, held: Sequence[Tickets]) -> Tickets:
        later = functools.partial(self._code.op, "umax32")
        return {
            counter: functools.reduce(later, tickets)
            for counter in COUNTERS
            if (tickets := sorted({each[counter] for each in held if counter in each}))
        }

    def _pass_along_edge(self, branch: WaveOp) -> None:
        moves = {
            ticket: self._tickets.get(source, {}).get(counter, ZERO)
            for source, phi in self._copies(branch)
            for counter, ticket in self._tickets.get(phi, {}).items()
        }
        # All phis are assigned simultaneously, so one that is another's source is copied first.
        branch.ins += [self._code.op("move", r) if r in moves else r for r in moves.values()]
        branch.outs += moves

    def _check_access(self, op: WaveOp) -> None:
        reads = op.name.startswith("load")
        signals = not reads and op.imms[memory.SCOPE] != memory.PLAIN
        counts = bool(op.outs) or self._records.counts_stores
        issuer = self._records.issuers.get(op, _COMPILER)
        imms = op.imms[memory.DISPLACEMENT], op.imms[memory.SIZE], issuer, signals, counts
        self._code.emit("before_access", op.ins[:2], imms=imms)
