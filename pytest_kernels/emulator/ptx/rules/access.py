"""Loads, stores, atomics and fences."""

from __future__ import annotations

from dataclasses import replace

from pytest_kernels.emulator.lower import memory, types, values
from pytest_kernels.emulator.lower.code import Reg, signed
from pytest_kernels.emulator.ptx.declarations import TYPE_BITS
from pytest_kernels.emulator.ptx.step import SPACES, Step, lowers
from pytest_kernels.emulator.ptx.syntax import Address, Symbol

_SCOPES = {"cta": memory.BLOCK, "gpu": memory.AGENT, "sys": memory.AGENT}
_CACHE_HINTS = (
    *"ca cg cs lu cv wb wt nc weak L1::no_allocate".split(),
    *"L2::cache_hint L2::64B L2::128B L2::256B".split(),
    *(f"L{n}::evict_{how}" for n in "12" for how in ("normal", "unchanged", "first", "last")),
)
_ORDERS = ("relaxed", "acquire", "release", "acq_rel", "sc")
_ATOMICS = {
    **{name: name for name in ("add", "and", "or", "xor", "min", "max")},
    **dict(exch="xchg", cas="cmpxchg", inc="uinc_wrap", dec="udec_wrap"),
}
_FLOATS = {"f16": types.HALF, "bf16": types.BFLOAT, "f32": types.FLOAT, "f64": types.DOUBLE}


def skip_cache_hints(step: Step) -> None:
    while step.take(*_CACHE_HINTS):
        pass


def _shape(step: Step, operand: int) -> tuple[str, int]:
    """The type of each element, and the bytes of the whole access."""
    step.take("v2", "v4", "v8")
    type_ = step.type()
    return type_, TYPE_BITS[type_] // 8 * len(step.items(operand))


def _ordering(step: Step, default: str | None = None) -> tuple[str | None, int]:
    order = step.take(*_ORDERS) or default
    if step.take("volatile"):
        return None, memory.VOLATILE
    return order, _SCOPES[step.take(*_SCOPES) or "gpu"] if order else memory.PLAIN


def _release(step: Step, order: str | None, scope: int) -> None:
    memory.fence(step.code, scope, False, order in ("release", "acq_rel"))


def _acquire(step: Step, order: str | None, scope: int) -> None:
    memory.fence(step.code, scope, order in ("acquire", "acq_rel"), False)


def _parameter(step: Step, operand: int) -> tuple[str, int] | None:
    """The name and offset of an access to a parameter that is held in registers."""
    address = step.operand(operand)
    if not (isinstance(address, Address) and isinstance(address.base, Symbol)):
        return None
    name = address.base.name
    is_held = step.frame.variable(name).space == "param" and step.frame.argument(name) is None
    return (name, address.offset) if is_held else None


def _argument(step: Step, place: memory.Place, size: int) -> list[Reg] | None:
    """The words of a load from a constant place among the kernel's arguments."""
    code, frame = step.code, step.frame
    base, offset = memory.without_offset(code, place.address)
    index, offset = frame.argument_addresses.get(base), signed(offset + place.displacement, 64)
    if index is None or not 0 <= offset <= (frame.function.parameters[index].size or 0) - size:
        return None
    if size == 8:
        whole = frame.uniform("argument", index, offset, size)
        return values.split(code, whole)
    return [
        frame.uniform("argument", index, offset + at, min(4, size - at), wide=False)
        for at in range(0, size, 4)
    ]


@lowers("ld ldu")
def _load(step: Step) -> None:
    skip_cache_hints(step)
    space, (order, scope) = step.take(*SPACES, "param::func"), _ordering(step)
    type_, size = _shape(step, 0)
    if parameter := _parameter(step, 1):
        step.set_words(0, step.frame.read_parameter(*parameter, size), type_)
        return
    # Through a register, a device function reads the copy that taking the address made.
    is_copy = space and space.startswith("param") and not step.frame.function.is_kernel
    place = replace(step.place(1, "local" if is_copy else space, size), scope=scope)
    words = _argument(step, place, size) or memory.load_words(step.code, place, size)
    step.set_words(0, words, type_)
    _acquire(step, order, scope)


@lowers("st")
def _store(step: Step) -> None:
    skip_cache_hints(step)
    space, (order, scope) = step.take(*SPACES, "param::func"), _ordering(step)
    type_, size = _shape(step, 1)
    if parameter := _parameter(step, 0):
        step.frame.write_parameter(*parameter, size, step.words(1, type_))
        return
    if space and space.startswith("param"):
        raise step.unsupported()
    _release(step, order, scope)
    place = replace(step.place(0, space, size), scope=scope)
    memory.store_words(step.code, place, size, step.words(1, type_))


@lowers("atom red")
def _update(step: Step) -> None:
    skip_cache_hints(step)
    step.take("noftz")
    space, (order, scope) = step.take(*SPACES), _ordering(step, "relaxed")
    operation, address = _ATOMICS[step.need(*_ATOMICS)], int(step.instruction.opcode == "atom")
    type_, size = _shape(step, address + 1)
    element = _FLOATS.get(type_.removesuffix("x2"), types.Scalar("int", TYPE_BITS[type_]))
    if element.kind != "int":
        operation = f"f{operation}"
    elif operation in ("min", "max") and type_[0] == "u":
        operation = f"u{operation}"
    given = [address + 2, address + 1] if operation == "cmpxchg" else [address + 1]
    operands = [step.words(index, type_) for index in given]
    _release(step, order, scope)
    place, old = replace(step.place(address, space, size), scope=scope), []
    # Only the elements of a vector are atomic, so a long one is updated in pieces.
    piece = max(min(size, 8), element.size)
    vector = types.Vector(element, piece // element.size)
    for at in range(0, size, piece):
        parts = (values.Value(vector, words=words[at // 4 : at // 4 + 2]) for words in operands)
        found = memory.update(step.code, place.plus(at), operation, *parts, is_ptx=True)
        old += values.words(step.code, found)
    if address:
        step.set_words(0, old, type_)
    _acquire(step, order, scope)


@lowers("membar fence")
def _fence(step: Step) -> None:
    order, scope = step.take(*_ORDERS), _SCOPES.get(step.need(*_SCOPES, "gl"), memory.AGENT)
    memory.fence(step.code, scope, order != "release", order != "acquire")


@lowers("prefetch prefetchu applypriority")
def _prefetch(step: Step) -> None:
    """This emits nothing, because caches are not modelled."""
    skip_cache_hints(step)
    step.take(*SPACES)
    step.take("L1", "L2")


@lowers("createpolicy", pure=True)
def _create_policy(step: Step) -> None:
    """A policy is opaque, and only tells caches what to keep."""
    step.need("range", "fractional", "cvt")
    step.take("global")
    step.take("L2")
    skip_cache_hints(step)
    step.set(0, step.code.literal(0, wide=True), step.need("b64"))


@lowers("discard")
def _discard(step: Step) -> None:
    """This acts as a store of undefined bits."""
    step.need("L2")
    size = step.known(1)
    place = step.place(0, step.take("global"), size)
    memory.store_words(step.code, place, size, [step.code.undefined(32)] * (size // 4))
