"""The registers that an instruction reads and writes, known before it is lowered."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from typing import NamedTuple

from pytest_kernels.emulator.isa.syntax import EXEC, M0, SCC, VCC, Instruction, Operand


class _Shape(NamedTuple):
    # How many of the first operands are results, and whether the first one is also read.
    results: int
    updates: bool
    reads: tuple[int, ...]
    writes: tuple[int, ...]


_NO_RESULT = re.compile(
    r"s_(cmp|bitcmp|cbranch|branch|setpc|setreg|set_gpr_idx|dcache|atc)|v_free|\w+_store_"
    r"|ds_(?!read|\w*permute|swizzle|append|consume|\w*_rtn_)"
)
_TWO_RESULTS = re.compile(r"v_(\w+_co_|mad_[iu]64_|div_scale_|swap_|permlane\d+_swap_)")
_UPDATES = re.compile(
    r"v_(\w*mac_|dot\dc_|smfmac_|writelane_|swap_|permlane|\w+_mix(lo|hi)_|cvt_(pk|sr)_[bf][fp]8_)"
    r"|v_cvt_pkaccum_|s_(addk|mulk|cmov|bitset)|(s|s_buffer|buffer)_atomic_"
)
_KEEPS_SCC = re.compile(
    r"s_(c?mov|cselect|mul|bfm|brev|ff|flbit|sext|bitset|pack|bitrepl|get|set|swappc|call"
    r"|load|buffer|store|atomic|atc|sendmsg|mem|branch|cbranch|wait|nop|barrier|endpgm|sleep|trap|\w*cache)"
)
_IMPLICIT_READS = {
    r"s_(addc|subb|cselect|cmov|cbranch_scc)": (SCC,),
    r"s_cbranch_vcc|v_div_fmas": (VCC, VCC + 1),
    r"s_cbranch_exec|s_\w+_(save|wr)exec|(v|ds|flat|global|scratch|t?buffer)_": (EXEC, EXEC + 1),
    r"s_(movrel|sendmsg)|\w+_(addtid|lds)_|ds_(append|consume)": (M0,),
}
_IMPLICIT_WRITES = {r"s_\w+_(save|wr)exec|v_cmpx_": (EXEC, EXEC + 1), r"s_set_gpr_idx_": (M0,)}


def _implicit(table: dict[str, tuple[int, ...]], mnemonic: str) -> tuple[int, ...]:
    return tuple(each for key, found in table.items() if re.match(key, mnemonic) for each in found)


@functools.cache
def _shape(mnemonic: str) -> _Shape:
    results = 0 if _NO_RESULT.match(mnemonic) else 2 if _TWO_RESULTS.match(mnemonic) else 1
    writes = _implicit(_IMPLICIT_WRITES, mnemonic)
    if mnemonic.startswith("s_") and not _KEEPS_SCC.match(mnemonic):
        writes += (SCC,)
    updates = bool(_UPDATES.match(mnemonic))
    return _Shape(results, updates, _implicit(_IMPLICIT_READS, mnemonic), writes)


def loads_to_lds(instruction: Instruction) -> bool:
    return "lds" in instruction.modifiers or "_load_lds_" in instruction.mnemonic


def ignores_exec(instruction: Instruction) -> bool:
    """Whether it writes vector registers in disabled lanes too."""
    return instruction.mnemonic.startswith(("v_writelane_", "v_mfma_", "v_smfmac_"))


def results(instruction: Instruction) -> tuple[Operand, ...]:
    mnemonic, modifiers = instruction.mnemonic, instruction.modifiers
    returns = "_atomic_" not in mnemonic or "glc" in modifiers or "sc0" in modifiers
    return instruction.operands[: _shape(mnemonic).results * (returns > loads_to_lds(instruction))]


def _registers(operands: Iterable[Operand]) -> list[int]:
    return [register for operand in operands for register in operand.registers]


def writes(instruction: Instruction) -> list[int]:
    return [*_registers(results(instruction)), *_shape(instruction.mnemonic).writes]


def reads(instruction: Instruction) -> list[int]:
    shape, modifiers = _shape(instruction.mnemonic), instruction.modifiers
    keeps_part = modifiers.get("dst_unused") == "UNUSED_PRESERVE"
    first = 0 if shape.updates or keeps_part else len(results(instruction))
    found = [*_registers(instruction.operands[first:]), *shape.reads]
    return [*found, M0] if "lds" in modifiers else found
