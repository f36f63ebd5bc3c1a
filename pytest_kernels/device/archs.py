"""The table of architectures. Other code looks features up here, and never tests a chip's name."""

from __future__ import annotations

from dataclasses import dataclass, replace

from pytest_kernels.findings import SpecError, suggest

KIB = 1024
# The emulator models few compute units, so that sizes derived from `target.cus` stay small.
EMULATED_CUS = 8


@dataclass(frozen=True)
class ComputeUnit:
    """What limits occupancy on a compute unit, an RDNA workgroup processor or a multiprocessor."""

    waves_per_simd: int
    # The registers that one SIMD has for each lane, and how many are allocated at a time.
    vgprs: int
    vgpr_granule: int
    # The most resident blocks, of more than one wave each.
    blocks: int
    # The compute unit's LDS, as a multiple of the most that one block may use.
    lds_shares: int = 1
    # The most SGPRs with which 10, 9 and 8 waves fit.
    sgpr_steps: tuple[int, ...] = ()
    # Shared memory that the system takes for each block.
    reserved_bytes: int = 0


@dataclass(frozen=True)
class Architecture:
    vendor: str
    wave_size: int
    # The most LDS that one block may use.
    lds_bytes: int
    # The limits on occupancy, or None if they are not known.
    compute_unit: ComputeUnit | None
    # AMD's major version, such as 9 for gfx942.
    generation: int = 0
    # Whether the 8-bit floats are FNUZ or OCP. The same byte differs between them by a factor of 2.
    fnuz: bool = False
    # Whether a memory access has scope bits. If not, its `glc` bit asks for device-wide coherence.
    has_scope_bits: bool = False
    # Whether MFMA and dot products flush subnormal fp16 and bf16 inputs.
    flushes_16_bit_inputs: bool = False
    # Whether every MFMA but fp64's accepts `blgp`. If not, only those with several blocks or with
    # fp32 or fp64 inputs do.
    has_general_blgp: bool = False


def _gfx9(waves: int, vgprs: int, granule: int) -> Architecture:
    unit = ComputeUnit(waves, vgprs, granule, 16, sgpr_steps=(80, 88, 100))
    return Architecture("amd", 64, 64 * KIB, unit, generation=9, fnuz=True)


def _rdna(generation: int, waves: int, vgprs: int, granule: int) -> Architecture:
    unit = ComputeUnit(waves, vgprs, granule, 32, lds_shares=2)
    return Architecture("amd", 32, 64 * KIB, unit, generation)


def _nvidia(shared_kib: int, waves: int = 0, blocks: int = 0, reserved: int = KIB) -> Architecture:
    """`shared_kib` is the most shared memory that a block can have, if its kernel opts in."""
    unit = ComputeUnit(waves, 512, 8, blocks, reserved_bytes=reserved) if waves else None
    return Architecture("nvidia", 32, shared_kib * KIB, unit)


_FAMILIES = {
    "gfx900 gfx906": _gfx9(10, 256, 4),
    "gfx908": replace(_gfx9(10, 256, 4), has_general_blgp=True),
    "gfx90a": replace(_gfx9(8, 512, 8), has_general_blgp=True, flushes_16_bit_inputs=True),
    "gfx940 gfx941 gfx942": replace(_gfx9(8, 512, 8), has_scope_bits=True),
    "gfx950": replace(_gfx9(8, 512, 8), has_scope_bits=True, lds_bytes=160 * KIB, fnuz=False),
    "gfx1010": _rdna(10, 20, 1024, 8),
    "gfx1030 gfx1031 gfx1032": _rdna(10, 16, 1024, 16),
    "gfx1100 gfx1101 gfx1151": _rdna(11, 16, 1536, 24),
    "gfx1102 gfx1103 gfx1150": _rdna(11, 16, 1024, 16),
    "gfx1200 gfx1201": replace(_rdna(12, 16, 1536, 24), has_scope_bits=True),
    "sm_75": _nvidia(64, 8, 16, reserved=0),
    "sm_80": _nvidia(163, 16, 32),
    "sm_86": _nvidia(99, 12, 16),
    "sm_87": _nvidia(163, 12, 16),
    "sm_89": _nvidia(99, 12, 24),
    "sm_90 sm_100 sm_103": _nvidia(227, 16, 32),
    "sm_110": _nvidia(227),
    "sm_120 sm_121": _nvidia(99),
}
ARCHITECTURES = {name: row for names, row in _FAMILIES.items() for name in names.split()}
NAMES = tuple(ARCHITECTURES)


def vendor_of(arch: str) -> str:
    """Returns `amd` or `nvidia`, even for an architecture that is not in the table."""
    return "nvidia" if arch.strip().lower().startswith("sm_") else "amd"


def architecture(arch: str) -> Architecture | None:
    """Returns the table's row for `arch`, or None if it has none. sm_90a has the row of sm_90."""
    return ARCHITECTURES.get(arch.rstrip("af") if vendor_of(arch) == "nvidia" else arch)


def names_of(vendor: str) -> list[str]:
    return [name for name, row in ARCHITECTURES.items() if row.vendor == vendor]


@dataclass(frozen=True)
class Target:
    """What a kernel runs on. Callables receive it as `target`."""

    arch: str
    wave_size: int
    cus: int
    lds_bytes: int

    @property
    def fnuz(self) -> bool:
        row = architecture(self.arch)
        return row is not None and row.fnuz

    @property
    def architecture(self) -> Architecture:
        """The target's row in the table. Only emulated targets are sure to have one."""
        return ARCHITECTURES[self.arch]


def modelled_target(arch: str, vendor: str = "amd") -> Target:
    """Makes a target from the table, without a GPU. `arch` may have suffixes (`gfx942:xnack-`)."""
    name = arch.partition(":")[0].strip().lower()
    row = architecture(name)
    if row is None or row.vendor != vendor:
        raise SpecError(f"unknown architecture `{arch}`{suggest(name, names_of(vendor))}")
    return Target(name, row.wave_size, EMULATED_CUS, row.lds_bytes)
