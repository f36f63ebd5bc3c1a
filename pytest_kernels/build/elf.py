"""Reading constants out of a code object."""

from __future__ import annotations

import io
from functools import cached_property
from pathlib import Path
from typing import Any

_SHF_ALLOC = 2


class Elf:
    """A linked, little-endian ELF file, read by address."""

    def __init__(self, path: Path) -> None:
        # A warm run never gets here, and so never pays for the import.
        from elftools.elf.elffile import ELFFile

        self._data = path.read_bytes()
        self._file: Any = ELFFile(io.BytesIO(self._data))
        self._sections = list(self._file.iter_sections())

    def notes(self, kind: int) -> list[bytes]:
        notes = [note for section in self._of_type("SHT_NOTE") for note in section.iter_notes()]
        return [note["n_descdata"] for note in notes if note["n_type"] == kind]

    def address(self, name: str) -> int | None:
        return self._addresses.get(name)

    def names(self, address: int) -> list[str]:
        return self._names.get(address, [])

    def word(self, address: int) -> int:
        """Eight bytes, as they will be once the file is loaded at address 0."""
        if address in self._relocated:
            return self._relocated[address]
        start = self._offset(address)
        return 0 if start is None else int.from_bytes(self._data[start : start + 8], "little")

    def text(self, address: int) -> str:
        start = self._offset(address) or 0
        return self._data[start : self._data.index(0, start)].decode(errors="replace")

    def _of_type(self, kind: str) -> list[Any]:
        return [section for section in self._sections if section["sh_type"] == kind]

    @cached_property
    def _segments(self) -> list[tuple[int, int, int]]:
        loaded = [s for s in self._of_type("SHT_PROGBITS") if s["sh_flags"] & _SHF_ALLOC]
        return [(s["sh_addr"], s["sh_size"], s["sh_offset"]) for s in loaded]

    def _offset(self, address: int) -> int | None:
        for start, size, offset in self._segments:
            if start <= address < start + size:
                return offset + address - start
        return None

    @cached_property
    def _addresses(self) -> dict[str, int]:
        return {
            symbol.name: symbol["st_value"]
            for table in self._of_type("SHT_SYMTAB")
            for symbol in table.iter_symbols()
            if symbol["st_info"]["type"] in ("STT_FUNC", "STT_OBJECT") and symbol["st_value"]
        }

    @cached_property
    def _names(self) -> dict[int, list[str]]:
        names: dict[int, list[str]] = {}
        for name, address in self._addresses.items():
            names.setdefault(address, []).append(name)
        return names

    @cached_property
    def _relocated(self) -> dict[int, int]:
        values = {}
        for section in self._of_type("SHT_RELA"):
            symbols = self._sections[section["sh_link"]]
            for entry in section.iter_relocations():
                index = entry["r_info_sym"]
                base = symbols.get_symbol(index)["st_value"] if index else 0
                values[entry["r_offset"]] = base + entry["r_addend"]
        return values
