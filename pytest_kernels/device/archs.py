"""The table of architectures. Other code looks features up here, and never tests a chip's name."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pytest_kernels.device.launch import Dim3
from pytest_kernels.findings import SetupError, SpecError, suggest

KIB = 1024
DEFAULT_ARCH = "gfx90a"
# What a CUDA source is emulated as if no architecture is given.
DEFAULT_CUDA_ARCH = "sm_80"
# The emulator models few compute units, so that sizes derived from `target.cus` stay small.
EMULATED_CUS = 8
# The wave size that each flag asks for. None is the architecture's default.
_WAVE_FLAGS = {"-mwavefrontsize64": 64, "+wavefrontsize64": 64, "-mno-wavefrontsize64": None}


@dataclass(frozen=True)
class ComputeUnit:
    """What limits occupancy on a compute unit, an RDNA workgroup processor or a multiprocessor."""

    waves_per_simd: int
    # The registers that one SIMD has for each lane, and how many are allocated at a time. Both
    # are for the default wave size.
    vgprs: int
    vgpr_granule: int
    # The most resident blocks, of more than one wave each.
    blocks: int
    # How many bytes of LDS are allocated at a time.
    lds_granule: int
    # The compute unit's LDS, as a multiple of the most that one block may use.
    lds_shares: int = 1
    # The most SGPRs with which 10, 9 and 8 waves fit.
    sgpr_steps: tuple[int, ...] = ()
    # Shared memory that the system takes for each block.
    reserved_bytes: int = 0


@dataclass(frozen=True)
class TensorCore:
    """How NVIDIA's tensor cores add floats: in blocks of terms, which are aligned and truncated."""

    # The bytes of a row of A in one block.
    block_bytes: int
    # How many bits are kept below the greatest exponent.
    fraction_bits: int
    # The same for 8-bit floats, or None if the assembler converts those to fp16.
    fp8_fraction_bits: int | None = None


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
    # The CDNA version, from 1 for gfx908. The emulator runs the machine code of these alone.
    cdna: int = 0
    # Whether the 8-bit floats are FNUZ or OCP. The same byte differs between them by a factor of 2.
    fnuz: bool = False
    # Whether a memory access has scope bits. If not, its `glc` bit asks for device-wide coherence.
    has_scope_bits: bool = False
    # Whether MFMA and dot products flush subnormal fp16 and bf16 inputs.
    flushes_16_bit_inputs: bool = False
    # Whether every MFMA but fp64's accepts `blgp`. If not, only those with several blocks or with
    # fp32 or fp64 inputs do.
    has_general_blgp: bool = False
    # The number of LDS banks, each 4 bytes wide.
    lds_banks: int = 32
    # The lanes among which `ds_permute` and `ds_bpermute` move data, if the wave has that many.
    permute_lanes: int = 64
    # Whether a wave's lanes run in lockstep. On NVIDIA GPUs since Volta, each is its own thread.
    lockstep: bool = True
    tensor_core: TensorCore = TensorCore(16, 24)
    # Whether the emulator models it. If not, kernels can still be built for it.
    is_emulated: bool = True


def _gfx9(waves: int, vgprs: int, granule: int, lds_granule: int = 512) -> Architecture:
    unit = ComputeUnit(waves, vgprs, granule, 16, lds_granule, sgpr_steps=(80, 88, 100))
    return Architecture("amd", 64, 64 * KIB, unit, generation=9, fnuz=True)


def _rdna(
    generation: int, waves: int, vgprs: int, granule: int, lds_granule: int = KIB
) -> Architecture:
    unit = ComputeUnit(waves, vgprs, granule, 32, lds_granule, lds_shares=2)
    return Architecture("amd", 32, 64 * KIB, unit, generation, permute_lanes=32)


def _nvidia(
    shared_kib: int, waves: int = 0, blocks: int = 0, reserved: int = KIB, lds_granule: int = 128
) -> Architecture:
    """`shared_kib` is the most shared memory that a block can have, if its kernel opts in."""
    unit = (
        ComputeUnit(waves, 512, 8, blocks, lds_granule, reserved_bytes=reserved) if waves else None
    )
    return Architecture("nvidia", 32, shared_kib * KIB, unit, lockstep=False)


# The chips that run the code of each generic target, from LLVM's AMDGPUUsage.
_GENERIC = {
    "gfx9-generic": "gfx900 gfx902 gfx904 gfx906 gfx909 gfx90c",
    "gfx9-4-generic": "gfx942 gfx950",
    "gfx10-1-generic": "gfx1010 gfx1011 gfx1012 gfx1013",
    "gfx10-3-generic": "gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036",
    "gfx11-generic": "gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153",
    "gfx12-generic": "gfx1200 gfx1201",
}
# A generic target shares the row of its chip with the fewest registers and the least LDS.
_FAMILIES = {
    "gfx900 gfx902 gfx904 gfx906 gfx909 gfx90c gfx9-generic": _gfx9(10, 256, 4),
    "gfx908": replace(_gfx9(10, 256, 4), cdna=1, has_general_blgp=True),
    "gfx90a": replace(_gfx9(8, 512, 8), cdna=2, has_general_blgp=True, flushes_16_bit_inputs=True),
    "gfx940 gfx941 gfx942 gfx9-4-generic": replace(_gfx9(8, 512, 8), cdna=3, has_scope_bits=True),
    "gfx950": replace(
        _gfx9(8, 512, 8, lds_granule=1280),
        cdna=4,
        has_scope_bits=True,
        lds_bytes=160 * KIB,
        fnuz=False,
        lds_banks=64,
    ),
    "gfx1010 gfx1011 gfx1012 gfx1013 gfx10-1-generic": _rdna(10, 20, 1024, 8, lds_granule=512),
    "gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036": _rdna(10, 16, 1024, 16),
    "gfx10-3-generic": _rdna(10, 16, 1024, 16),
    "gfx1100 gfx1101 gfx1151": _rdna(11, 16, 1536, 24),
    "gfx1102 gfx1103 gfx1150 gfx1152 gfx1153 gfx11-generic": _rdna(11, 16, 1024, 16),
    "gfx1200 gfx1201 gfx12-generic": replace(
        _rdna(12, 16, 1536, 24), has_scope_bits=True, permute_lanes=64
    ),
    "sm_75": _nvidia(64, 8, 16, reserved=0, lds_granule=256),
    "sm_80": _nvidia(163, 16, 32),
    "sm_86": _nvidia(99, 12, 16),
    "sm_87": _nvidia(163, 12, 16),
    "sm_89": replace(_nvidia(99, 12, 24), tensor_core=TensorCore(16, 24, 13)),
    "sm_90": replace(_nvidia(227, 16, 32), tensor_core=TensorCore(32, 25)),
    "sm_100 sm_103": replace(_nvidia(227, 16, 32), is_emulated=False),
    "sm_110": replace(_nvidia(227), is_emulated=False),
    "sm_120 sm_121": replace(_nvidia(99), is_emulated=False),
}
ARCHITECTURES = {name: row for names, row in _FAMILIES.items() for name in names.split()}
NAMES = tuple(ARCHITECTURES)
CDNA_NAMES = tuple(name for name, row in ARCHITECTURES.items() if row.cdna and "-" not in name)


def vendor_of(arch: str) -> str:
    """Returns `amd` or `nvidia`, even for an architecture that is not in the table."""
    return "nvidia" if arch.strip().lower().startswith("sm_") else "amd"


def architecture(arch: str) -> Architecture | None:
    """Returns the table's row for `arch`, or None if it has none. sm_90a has the row of sm_90."""
    return ARCHITECTURES.get(arch.rstrip("af") if vendor_of(arch) == "nvidia" else arch)


def runs_on(arch: str, chip: str) -> bool:
    """Whether code for `arch` runs on `chip`, as gfx11-generic does on gfx1100.

    sm_90a is sm_90 plus instructions that later cards may lack, so it runs on an sm_90 card.
    """
    if vendor_of(arch) == "nvidia":
        return arch in (chip, f"{chip}a", f"{chip}f")
    return chip in _GENERIC.get(arch, arch).split()


def names_of(vendor: str) -> list[str]:
    return [name for name, row in ARCHITECTURES.items() if row.vendor == vendor]


@dataclass(frozen=True)
class LaunchLimits:
    """The most that `<<<>>>` accepts in each dimension."""

    # The blocks in a grid, and the threads in a block.
    grid: Dim3
    block: Dim3
    # The threads in a grid, or None if only the other two limit them.
    threads: int | None


# AMD's dispatch packet counts threads in 32 bits. HIP reports a `maxGridSize` of 65,536 in y and z
# for every GPU, but enforces it only from gfx12 on (`ihipLaunchKernel` in ROCm/clr).
_AMD_LIMITS = LaunchLimits((2**32 - 1,) * 3, (1024,) * 3, threads=2**32 - 1)
_GFX12_LIMITS = replace(_AMD_LIMITS, grid=(2**32 - 1, 65536, 65536))
_NVIDIA_LIMITS = LaunchLimits((2**31 - 1, 65535, 65535), (1024, 1024, 64), threads=None)


def launch_limits(arch: str) -> LaunchLimits:
    """The limits of `arch`. They depend on its generation, so it need not be in the table."""
    if vendor_of(arch) == "nvidia":
        return _NVIDIA_LIMITS
    generation = re.match(r"gfx(\d+)([\da-f]{2}|-)", arch)
    return _GFX12_LIMITS if generation and int(generation[1]) >= 12 else _AMD_LIMITS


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
        row = architecture(self.arch)
        assert row
        return row

    def compiled_with(self, flags: Sequence[str]) -> Target:
        """The target as these flags change it: RDNA also runs waves of 64. The last flag wins."""
        row = architecture(self.arch)
        chosen = [flag for flag in flags if flag in _WAVE_FLAGS]
        if not (chosen and row and row.vendor == "amd"):
            return self
        return replace(self, wave_size=_WAVE_FLAGS[chosen[-1]] or row.wave_size)


def modelled_target(arch: str, vendor: str | None = None) -> Target:
    """Makes a target from the table, without a GPU. `arch` may have suffixes (`gfx942:xnack-`)."""
    name = arch.partition(":")[0].strip().lower()
    row, vendor = architecture(name), vendor or vendor_of(name)
    if row is None or row.vendor != vendor:
        raise SpecError(f"unknown architecture `{arch}`{suggest(name, names_of(vendor))}")
    return Target(name, row.wave_size, EMULATED_CUS, row.lds_bytes)


def is_emulated(arch: str) -> bool:
    row = architecture(arch)
    return row is not None and row.is_emulated


def emulated_target(arch: str) -> Target:
    """Like `modelled_target`, but refuses an architecture that the emulator does not model."""
    target = modelled_target(arch)
    if not is_emulated(target.arch):
        known = list(filter(is_emulated, names_of(vendor_of(arch))))
        raise SetupError(f"the emulator models {known[0]} to {known[-1]}, not {target.arch}")
    return target
