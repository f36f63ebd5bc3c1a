"""Accesses through a buffer descriptor. Out of range, loads give 0 and stores are dropped."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pytest_kernels.device.archs import Target
from pytest_kernels.emulator.lower import memory, waits
from pytest_kernels.emulator.lower.code import TRUE, ZERO, Code, Reg
from pytest_kernels.emulator.lower.memory import PLAIN, Place
from pytest_kernels.emulator.lower.types import GLOBAL, LDS

# From gfx10 on, the descriptor's OOB_SELECT field chooses among these range checks.
_INDEX_AND_OFFSET, _INDEX, _NOT_EMPTY, _BYTES = range(4)


def _field(code: Code, word: Reg, offset: int, width: int) -> Reg:
    return code.op("extract", word, imms=(offset, width))


def _less(code: Code, room: Reg, used: Reg) -> Reg:
    """`room - used`, but not below 0."""
    return room if used == ZERO else code.op("sub32", code.op("umax32", room, used), used)


def _dwords(size: int) -> Iterator[tuple[int, int]]:
    return ((at, min(4, size - at)) for at in range(0, size, 4))


class BufferDescriptor:
    """One access through a descriptor: each lane's address, and how many bytes are in range."""

    def __init__(
        self,
        code: Code,
        target: Target,
        descriptor: Sequence[Reg],
        offset: Reg,
        scalar_offset: Reg,
        index: Reg | None = None,
        scope: int = PLAIN,
    ) -> None:
        self._code = code
        self._generation = target.architecture.generation
        low, high, self._records, self._flags = descriptor
        self._stride = _field(code, high, 16, 14)
        self._high = high
        address = code.op("pair", low, _field(code, high, 0, 16), wide=True)
        for part in (scalar_offset, offset):
            if part != ZERO:
                address = code.op("add_scaled_unsigned", address, part, imms=(1,), wide=True)
        if index is not None:
            factors = (code.op("zext", reg, wide=True) for reg in (index, self._stride))
            address = code.sized("add", address, code.sized("mul", *factors))
        # The intrinsics promise no alignment, and ROCm runs the hardware in its unaligned mode.
        self._place = Place(address, GLOBAL, 1, scope)
        self._room = self._bytes_in_range(offset, scalar_offset, index)

    def unmodelled(self) -> Iterator[tuple[str, Reg]]:
        """Each kind of descriptor that is not modelled, and the lanes that have it."""
        code, generation = self._code, self._generation
        swizzles = _field(code, self._high, *((30, 2) if generation >= 11 else (31, 1)))
        adds_lane = _field(code, self._flags, 23, 1)
        text = "a buffer descriptor with SWIZZLE_ENABLE or ADD_TID_ENABLE"
        yield text, code.op("or32", swizzles, adds_lane)
        format_ = _field(code, self._flags, *{9: (15, 4), 10: (12, 7)}.get(generation, (12, 6)))
        if not code.literals.get(format_):
            is_unbound = code.select(format_, ZERO, self._records)
            yield "a buffer descriptor whose data format is 0", is_unbound

    def _bytes_in_range(self, offset: Reg, scalar_offset: Reg, index: Reg | None) -> Reg:
        """The number of bytes in range, counted from each lane's address.

        The CDNA guides leave the scalar offset out of the check. It is included here, as in the
        other guides and in AMD's CDNA simulator, which was corrected against gfx950 hardware.
        """
        code, records, endless = self._code, self._records, self._code.literal(-1)
        by_bytes = _less(code, _less(code, records, scalar_offset), offset)
        has_record = code.op("ult32", ZERO if index is None else index, records)
        by_index = code.select(has_record, endless, ZERO)
        if self._generation == 9:
            return by_bytes if index is None else code.select(self._stride, by_index, by_bytes)
        rooms = {
            _INDEX_AND_OFFSET: code.select(has_record, _less(code, self._stride, offset), ZERO),
            _INDEX: by_index,
            _NOT_EMPTY: code.select(records, endless, ZERO),
            _BYTES: by_bytes,
        }
        check = _field(code, self._flags, 28, 2)
        if check in code.literals:
            return rooms[code.literals[check]]
        return functools.reduce(
            lambda rest, n: code.select(code.op("eq32", check, code.literal(n)), rooms[n], rest),
            range(_BYTES),
            by_bytes,
        )

    def restrict_to(self, lanes: Reg) -> None:
        if lanes != TRUE:
            self._room = self._code.select(lanes, self._room, ZERO)

    def _part(self, at: int, size: int) -> Place:
        fits = self._code.op("uge32", self._room, self._code.literal(at + size))
        return replace(self._place.plus(at), condition=fits)

    def atomic_place(self, size: int) -> Place:
        """The place of an atomic, whose range is checked as a whole instead of for each dword."""
        return replace(self._part(0, size), align=size)

    def load(self, size: int) -> list[Reg]:
        return [memory.load_words(self._code, self._part(at, n), n)[0] for at, n in _dwords(size)]

    def store(self, size: int, words: Sequence[Reg]) -> None:
        for (at, count), word in zip(_dwords(size), words, strict=True):
            memory.store_words(self._code, self._part(at, count), count, [word])


def lds_slots(code: Code, base: Reg, offset: int, words: Sequence[Reg]) -> Place:
    """Where a direct-to-LDS load puts its data. Each lane has a slot of 4 or 16 bytes."""
    address = code.op("add32", base, code.per_lane(lambda n: _slot_bytes(words) * n))
    return Place(address, LDS, 4, displacement=offset)


def _slot_bytes(words: Sequence[Reg]) -> int:
    return 4 if len(words) == 1 else 16


def store_in_lds_slots(
    code: Code, base: Reg, offset: int, words: Sequence[Reg], is_builtin: bool
) -> None:
    place = lds_slots(code, code.op("first_active", base), offset, words)
    memory.store_words(code, place, 4 * len(words), words)
    waits.issue_lds_load(code, place, _slot_bytes(words), words, is_builtin)
