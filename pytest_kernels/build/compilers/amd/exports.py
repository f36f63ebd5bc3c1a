"""ROCm shows the host no `static` variable, yet a source's code objects must share them."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

# One in a template or an inline function is `linkonce_odr hidden`.
_LOCAL = re.compile(r'^(@"?([^" ]+)"? = (?:\w+_odr )?)(?:internal|hidden) ', re.M)


def hidden_variables(code_object: Path) -> set[str]:
    """The local variables that a kernel may write, or that `symbols=` may name."""
    # A warm run never gets here, and so never pays for the import.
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


def export(module: Path, names: Collection[str]) -> None:
    """Edits the text of optimised IR, where linkage no longer shapes the code."""
    text = module.read_text("latin-1")
    text = _LOCAL.sub(lambda m: f"{m[1]}protected " if m[2] in names else m[0], text)
    module.write_text(text, "latin-1")
