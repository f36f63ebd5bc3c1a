"""Weakens each `s_waitcnt` and `s_nop` of some kernels in turn, and counts what the emulator finds.

    python benchmarks/weakened_waits.py [--instances N] [--cases N] [PYTEST ARGS…]

A weakened kernel must give a finding, or redundant_waits.py must show why it need not. The others
are listed, and make the exit status 1. Only the disassembly is changed, so nothing is rebuilt.
"""

import argparse
import math
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import pytest
import redundant_waits
from redundant_waits import MOST, Paths, counts_of

from pytest_kernels import KernelFault
from pytest_kernels.backends.emulator import EmulatorBackend
from pytest_kernels.device.disassembly import Disassembly, Line
from pytest_kernels.emulator.isa.context import Context
from pytest_kernels.emulator.isa.syntax import Instruction
from pytest_kernels.emulator.machine.loader import LoadedKernel
from pytest_kernels.plugin.collect.items import CaseItem

_WAIT, _NOP = 0xBF8C0070, 0xBF800000


@dataclass
class Mutant:
    instruction: Instruction
    line: Line
    # The counts of a weakened `s_waitcnt`.
    counts: Mapping[str, int] | None = None
    kernel: LoadedKernel | None = None
    verdict: str | None = None


def mutants_of(each: Instruction, lines: Mapping[int, Line]) -> Iterator[Mutant]:
    """A wait with each count raised by one, and with none; an `s_nop` one wait state shorter."""
    if each.mnemonic == "s_waitcnt":
        had = counts_of(each)
        raised = [had | {name: count + 1} for name, count in had.items() if count + 1 < MOST[name]]
        for counts in [*raised, MOST] * (had != MOST):
            vm, lgkm = counts["vmcnt"], counts["lgkmcnt"]
            encoding = (_WAIT | vm & 15 | vm >> 4 << 14 | lgkm << 8).to_bytes(4, "little")
            text = f"s_waitcnt vmcnt({vm}) lgkmcnt({lgkm})"
            yield Mutant(each, Line(encoding, text, each.line.place), counts)
    elif each.mnemonic == "s_nop" and each.immediate:
        encoding = (_NOP | each.immediate - 1).to_bytes(4, "little")
        yield Mutant(each, Line(encoding, f"s_nop {each.immediate - 1}", each.line.place))
    elif each.mnemonic == "s_nop":  # the next instruction takes its bytes too
        following = lines[each.next]
        yield Mutant(each, following._replace(encoding=following.encoding + each.line.encoding))


class Subject:
    """One instance, with its mutants and how often its cases have run each instruction."""

    def __init__(self, kernel: LoadedKernel) -> None:
        self._kernel, self.ran, self.waves = kernel, Counter[int](), 1
        self.caught = set[int]()
        self.disassembly = Disassembly.from_bytes(kernel.code.disassembly())
        self.graph = Context(self.disassembly, kernel.code.linkage_name, kernel.target).graph
        lines, instructions = self.disassembly.lines, list(self.graph.instructions())
        self.mutants = [mutant for each in instructions for mutant in mutants_of(each, lines)]
        # With a line of its own for each instruction, the counters say which ones ran.
        places = [(), *([("address", each.address, 0, "")] for each in instructions)]
        numbered = {e.address: e.line._replace(place=n) for n, e in enumerate(instructions, 1)}
        self.traced = self.changed(numbered, places=places)
        paths = Paths(self.graph)
        for mutant in self.mutants:
            if mutant.counts:
                mutant.verdict = paths.why_redundant(mutant.instruction, mutant.counts, waves=2)

    def changed(self, lines: Mapping[int, Line], **fields: object) -> LoadedKernel:
        # The other kernels of the code object are left out, as they are slow to copy.
        own = {each.address: each.line for each in self.graph.instructions()}
        stored = replace(self.disassembly, lines=own | lines, **fields).to_bytes()
        code = replace(self._kernel.code, disassembly=lambda: stored, cached=lambda _, make: make())
        return LoadedKernel(code, self._kernel.target, "isa")

    def explain_survivors(self) -> None:
        paths_run = Paths(self.graph, self.ran)
        for mutant in self.mutants:
            wait, counts = mutant.instruction, mutant.counts
            if mutant.verdict:
                continue
            if wait.address not in self.ran:
                mutant.verdict = redundant_waits.NOT_RUN
            elif counts is None:
                mutant.verdict = redundant_waits.why_unneeded(self.graph, wait)
            elif paths_run.why_redundant(wait, counts, waves=2):
                mutant.verdict = redundant_waits.USE_NOT_RUN
            elif paths_run.why_redundant(wait, counts, self.waves):
                mutant.verdict = redundant_waits.ONE_WAVE


def spread(items: list, count: int) -> list:
    """At most `count` of them, evenly spaced."""
    count = min(count, len(items))
    return [items[(2 * n + 1) * len(items) // (2 * count)] for n in range(count)]


class Weakening:
    """A pytest plugin. Before each launch it tries the mutants that no finding has caught yet."""

    def __init__(self, instances: int, cases: int) -> None:
        self._instances, self._cases, self.subjects = instances, cases, dict[str, Subject]()

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        files = defaultdict(lambda: defaultdict(list))
        for item in items:
            if isinstance(item, CaseItem) and not item.case.rejection:
                files[item.path][tuple(item.runner.requests(item.case).values())].append(item)
        items[:] = [
            item
            for instances in files.values()
            for cases in spread([*instances.values()], self._instances)
            for item in spread(cases, self._cases)
        ]

    def pytest_configure(self, config: pytest.Config) -> None:
        patch, launch = pytest.MonkeyPatch(), EmulatorBackend.launch
        config.add_cleanup(patch.undo)

        def launch_all(backend, dispatch):
            self._try_mutants(backend, dispatch, launch)
            return launch(backend, dispatch)

        patch.setattr(EmulatorBackend, "launch", launch_all)

    def _try_mutants(self, backend, dispatch, launch) -> None:
        buffers = [address.memory.real.buffer for address in dispatch.addresses]
        saved = [(b.data().copy(), b.states().copy(), b.all_defined) for b in buffers]

        def run(kernel: LoadedKernel, **options: bool):
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(backend, "_kernel", lambda _: kernel)
                try:
                    return launch(backend, replace(dispatch, **options))
                finally:
                    for buffer, (data, states, all_defined) in zip(buffers, saved, strict=True):
                        buffer.data()[:], buffer.states()[:] = data, states
                        buffer.all_defined = all_defined

        name = dispatch.instance.request.title
        if name not in self.subjects:
            self.subjects[name] = Subject(backend._kernel(dispatch.instance))
        subject = self.subjects[name]
        counts = run(subject.traced, wants_counts=True).counts
        ran = +Counter({at.line: found["instructions"] for at, found in counts if at})
        subject.ran += ran
        subject.waves = max(subject.waves, math.ceil(math.prod(dispatch.block) / 64))
        for mutant in subject.mutants:
            address = mutant.instruction.address
            if mutant.counts == MOST and address in subject.caught:
                mutant.verdict = mutant.verdict or "removed, and caught already with a higher count"
            if not mutant.verdict and address in ran:
                mutant.kernel = mutant.kernel or subject.changed({address: mutant.line})
                try:
                    run(mutant.kernel)
                except KernelFault as fault:
                    mutant.verdict, mutant.kernel = f"caught as {fault.kind}", None
                    subject.caught.add(address)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--instances", type=int, default=1, help="how many of each file's to take")
    parser.add_argument("--cases", type=int, default=3, help="how many of each instance's to run")
    options, arguments = parser.parse_known_args()
    weakening = Weakening(options.instances, options.cases)
    emulated = ["--kernel-backend=emulator", "--kernel-level=isa", "-pno:hypothesispytest"]
    status = pytest.main(["-q", "-m", "smoke", *emulated, *arguments], [weakening])
    totals = Counter()
    for name, subject in weakening.subjects.items():
        subject.explain_survivors()
        for mutant in subject.mutants:
            each = mutant.instruction
            totals[each.mnemonic, mutant.verdict or "UNEXPLAINED"] += 1
            if not mutant.verdict:
                print(f"{name} at {each.address:#x}: `{each.line.text}` as `{mutant.line.text}`")
                around = range(each.address - 24, each.address + 28, 4)
                lines = (subject.disassembly.lines.get(address) for address in around)
                print("   ", "; ".join(line.text for line in lines if line))
    print(f"{len(weakening.subjects)} instances")
    for (mnemonic, verdict), count in sorted(totals.items()):
        print(f"{count:>6}  {mnemonic}: {verdict}")
    return status or any(verdict == "UNEXPLAINED" for _, verdict in totals)


if __name__ == "__main__":
    sys.exit(main())
