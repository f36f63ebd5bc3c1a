"""Intrinsics that ask about the launch, synchronise, trap, or only advise the compiler."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_kernels.emulator.llvm import library
from pytest_kernels.emulator.llvm.step import Step, lowers
from pytest_kernels.emulator.lower import integers, memory
from pytest_kernels.emulator.lower.code import ZERO, Code, Reg, WaveOp, signed
from pytest_kernels.emulator.lower.tables import Position
from pytest_kernels.emulator.lower.types import LDS, PRIVATE
from pytest_kernels.emulator.lower.values import Value
from pytest_kernels.emulator.program import Unsupported

_GET_REALTIME = 131
_BLOCK_BARRIER = -1


@lowers("lifetime.end experimental.noalias.scope.decl donothing sideeffect prefetch", "llvm.")
@lowers("invariant.start invariant.end", "llvm.")
@lowers(
    "s.sleep s.nop s.setprio s.incperflevel s.decperflevel wave.barrier sched.barrier "
    "sched.group.barrier iglp.opt s.dcache.inv s.dcache.wb buffer.wbinvl1 buffer.wbinvl1.vol "
    "s.wait.kmcnt s.wait.expcnt s.wait.samplecnt "
    "s.wait.bvhcnt s.sleep.var s.prefetch.data s.buffer.prefetch.data s.ttracedata "
    "s.ttracedata.imm s.dcache.inv.vol s.dcache.wb.vol ds.gws.init",
    "llvm.amdgcn.",
)
def _no_effect(step: Step) -> None:
    """These emit nothing, because caches and time are not modelled."""


@lowers(
    "expect expect.with.probability arithmetic.fence launder.invariant.group "
    "strip.invariant.group ssa.copy",
    "llvm.",
)
def _same(step: Step) -> Value:
    return step.operands[0]


@lowers("workitem.id.x workitem.id.y workitem.id.z", "llvm.amdgcn.")
@lowers("workgroup.id.x workgroup.id.y workgroup.id.z", "llvm.amdgcn.")
def _index(step: Step) -> Value:
    name = "thread_id" if "workitem" in step.name else "block_id"
    return step.result(step.code.op(name, imms=("xyz".index(step.name[-1]),)))


@lowers("dispatch.ptr implicitarg.ptr", "llvm.amdgcn.")
def _launch_pointer(step: Step) -> Value:
    return step.result(step.uniform(step.name.split(".")[2]))


@lowers("llvm.amdgcn.kernarg.segment.ptr")
def _arguments(step: Step) -> Value:
    return step.result(step.uniform("argument_address", 0))


@lowers("llvm.amdgcn.wavefrontsize")
def _wave_size(step: Step) -> Value:
    return step.result(step.code.literal(step.code.wave_size))


@lowers("llvm.is.constant")
def _is_constant(step: Step) -> Value:
    return step.result(ZERO)


@lowers("is.shared is.private", "llvm.amdgcn.")
def _is_in_space(step: Step) -> Value:
    aperture = memory.APERTURES[LDS if step.name.endswith("shared") else PRIVATE]
    return step.result(step.code.op("eq32", step.words(0)[1], step.code.literal(aperture)))


@lowers("readcyclecounter readsteadycounter amdgcn.s.memtime amdgcn.s.memrealtime", "llvm.")
def _clock(step: Step) -> Value:
    now = step.code.register(wide=True)
    step.code.emit("clock", outs=[now])
    return step.result(now)


@lowers("llvm.amdgcn.s.sendmsg.rtn")
def _message_with_result(step: Step) -> Value | None:
    if step.known(0) != _GET_REALTIME or step.plain.bits != 64:
        raise Unsupported(f"`s_sendmsg_rtn` with message {step.known(0)}")
    return _clock(step)


def is_block_fence(op: WaveOp) -> bool:
    return op.name == "fence" and not op.imms[0]


def barrier(code: Code, identity: int = 0) -> None:
    # A barrier already orders the block's accesses, so the fence in __syncthreads is dropped.
    if code.blocks[-1] and is_block_fence(code.blocks[-1][-1]):
        code.blocks[-1].pop()
    code.emit("barrier", imms=[identity])


def barrier_wait(code: Code) -> None:
    if code.blocks[-1] and code.blocks[-1][-1].name == "barrier_signal":
        # A signal followed directly by its wait is an ordinary barrier.
        code.blocks[-1].pop()
        barrier(code)
    else:
        code.emit("barrier_wait", imms=[0])


def _is_in_grid_sync(step: Step, chain: Sequence[Position]) -> bool:
    """Whether a barrier is part of the device library's grid sync.

    When the library's code is inlined, it has the location of its caller in HIP's header.
    """
    if chain:
        return chain[0].function == "sync" and chain[0].file.endswith("cooperative_groups_helper.h")
    context = step.context
    return context.function_names[len(context.program.functions)].startswith("__ockl_grid_sync")


def _grid_arrivals(step: Step) -> Reg:
    arrivals = step.uniform("grid_barrier")
    is_absent = step.code.op("eq64", arrivals, step.code.like(arrivals, 0))
    step.fail("bad-launch", "a grid sync needs `cooperative=True`", is_absent)
    return arrivals


@lowers("s.barrier.signal s.barrier.wait", "llvm.amdgcn.")
def _split_barrier(step: Step) -> None:
    if signed(step.known(0), 16) != _BLOCK_BARRIER:
        raise Unsupported(f"`{step.name}` on a barrier other than the block's")
    if step.name.endswith("wait"):
        barrier_wait(step.code)
    else:
        step.code.emit("barrier_signal")


@lowers("llvm.amdgcn.s.barrier")
def _barrier(step: Step) -> None:
    location = step.instruction.location
    chain = step.context.lines.chain(location) if location is not None else ()
    # The optimiser copies a __syncthreads only for another caller or iteration, so each copy has
    # its own identity. At -O0 all callers share one, so the core adds the call stack.
    names = "__syncthreads", "__work_group_barrier"
    is_named = any(at.function.startswith(names) for at in chain)
    barrier(step.code, step.context.next_barrier() if is_named else 0)
    # From gfx90a on, the compiler puts no wait before a barrier that has no fence.
    if step.context.target.architecture.cdna > 1 and step.context.is_users(location):
        step.context.program.has_own_waits = True
    if _is_in_grid_sync(step, chain):
        _grid_arrivals(step)
        # A grid sync must order memory, but the device library has a fence only before its wait.
        memory.fence(step.code, memory.AGENT, acquires=True, releases=False)


@lowers("llvm.amdgcn.ds.gws.barrier")
def _grid_barrier(step: Step) -> None:
    code, arrivals = step.code, _grid_arrivals(step)
    is_first = code.op("eq32", code.per_lane(int), code.op("first_active", code.per_lane(int)))
    step.call(library.GRID_BARRIER, [arrivals, step.reg(0)], is_first)


@lowers("llvm.amdgcn.s.sendmsg")
def _hostcall(step: Step) -> None:
    step.context.program.uses_hostcalls = True
    step.code.emit("hostcall")


@lowers("llvm.trap llvm.debugtrap llvm.ubsantrap")
def _trap(step: Step) -> None:
    step.fail("trap", "the kernel executed a trap instruction")


@lowers("llvm.assume")
def _assume(step: Step) -> None:
    note = step.context.note("trap", "an assumption (`__builtin_assume`) is false")
    step.code.emit("assume_not", [integers.negate(step.code, step.reg(0))], imms=[note])
