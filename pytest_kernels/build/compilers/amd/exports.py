"""Exports a code object's `static` variables.

ROCm hides them from the host, which needs them to share their values among the code objects of one
source.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

# A static variable is `internal`, or `linkonce_odr hidden` in a template or an inline function.
_LOCAL = re.compile(r'^(@"?([^" ]+)"? = (?:\w+_odr )?)(?:internal|hidden) ', re.M)


def hidden_variables(code_object: Path) -> set[str]:
    """The local variables that a kernel may write, or that `symbols=` may name."""
    # elftools is imported here so that a run with every build cached does not load it.
    from elftools.elf.elffile import ELFFile

    with code_object.open("rb") as stream:
        file: Any = ELFFile(stream)
        writable = {file.get_section_index(name) for name in (".data", ".bss")}
        table = file.get_section_by_name(".symtab")
        # Local symbols come first, and `sh_info` counts them.
        return {
            symbol.name
            for symbol in map(table.get_symbol, range(table["sh_info"]))
            if symbol["st_info"]["type"] == "STT_OBJECT"
            and symbol.name.startswith("_Z")
            and (symbol["st_shndx"] in writable or "_GLOBAL__N_" in symbol.name)
        }


def export(text: str, names: Collection[str]) -> str:
    """Exports `names` by editing optimised IR, in which linkage no longer affects the code."""
    return _LOCAL.sub(lambda m: f"{m[1]}protected " if m[2] in names else m[0], text)
