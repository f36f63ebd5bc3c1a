"""Reads constants out of a code object."""

from __future__ import annotations

import io
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

_SHF_WRITE, _SHF_ALLOC, _SHF_EXECINSTR = 1, 2, 4
_SECTION_BITS = 40
_STO_CUDA_MANAGED = 4

_LITERALS = (".str", "__PRETTY_FUNCTION__", "__FUNCTION__", "__func__", "__const.")


class Elf:
    """A linked, little-endian ELF file, read by address. A cubin gets made-up addresses."""

    def __init__(self, file: Path | bytes) -> None:
        # elftools is imported here so that a run with every build cached does not load it.
        from elftools.elf.elffile import ELFFile

        self._data = file.read_bytes() if isinstance(file, Path) else file
        self._file: Any = ELFFile(io.BytesIO(self._data))
        self._sections = list(self._file.iter_sections())

    def notes(self, kind: int) -> list[bytes]:
        notes = [note for section in self._of_type("SHT_NOTE") for note in section.iter_notes()]
        return [note["n_descdata"] for note in notes if note["n_type"] == kind]

    def address(self, name: str) -> int | None:
        return self._addresses.get(name)

    def names(self, address: int) -> list[str]:
        return self._names.get(address, [])

    def functions(self) -> dict[int, str]:
        return {self._place(s): s.name for s in self._symbols if s["st_info"]["type"] == "STT_FUNC"}

    def data(self) -> Iterator[tuple[str, range, bool]]:
        """The name and addresses of each variable, and whether it is constant.

        The bytes that no variable covers are named after their section. So are the compiler's
        literals, since code may use the start of one as the end of the one before.
        """
        for index, section in enumerate(self._sections):
            flags, at = section["sh_flags"], section["sh_addr"]
            is_data = section["sh_type"] in ("SHT_PROGBITS", "SHT_NOBITS")
            if not is_data or flags & (_SHF_ALLOC | _SHF_EXECINSTR) != _SHF_ALLOC:
                continue
            is_constant, end = not flags & _SHF_WRITE, at + section["sh_size"]
            sized = (s for s in self._symbols if s["st_shndx"] == index and s["st_size"])
            sized = (s for s in sized if not s.name.startswith(_LITERALS))
            for symbol in sorted(sized, key=lambda each: (each["st_value"], -each["st_size"])):
                start = symbol["st_value"]
                if start > at:
                    yield f"{section.name}.{at}", range(at, start), is_constant
                if start >= at:  # otherwise it is an alias
                    at = start + symbol["st_size"]
                    yield symbol.name, range(start, at), is_constant
            if at < end:
                yield f"{section.name}.{at}", range(at, end), is_constant

    def read(self, address: int, size: int) -> bytes:
        """Empty where the file holds no bytes, as in `.bss`."""
        start = self._offset(address)
        return b"" if start is None else self._data[start : start + size]

    def managed_variables(self) -> list[str]:
        """The names under which a driver finds the `__managed__` variables."""
        if self._file["e_machine"] != "EM_CUDA":
            return [n.removesuffix(".managed") for n in self._addresses if n.endswith(".managed")]
        # elftools drops this flag, so it is read from byte 5 of the entry, which is `st_other`.
        return [
            symbol.name
            for table in self._of_type("SHT_SYMTAB")
            for index, symbol in enumerate(table.iter_symbols())
            if self._data[table["sh_offset"] + index * table["sh_entsize"] + 5] & _STO_CUDA_MANAGED
        ]

    def word(self, address: int) -> int:
        """The 64-bit word at `address`, as it would be if the file were loaded at address 0."""
        return self.pointers[address] if address in self.pointers else self._stored(address)

    def _stored(self, address: int) -> int:
        start = self._offset(address)
        return 0 if start is None else int.from_bytes(self._data[start : start + 8], "little")

    def text(self, address: int) -> str:
        start = self._offset(address) or 0
        return self._data[start : self._data.index(0, start)].decode(errors="replace")

    def _of_type(self, kind: str) -> list[Any]:
        return [section for section in self._sections if section["sh_type"] == kind]

    @cached_property
    def _segments(self) -> list[tuple[int, int, int]]:
        return [
            (self._base(index) + s["sh_addr"], s["sh_size"], s["sh_offset"])
            for index, s in enumerate(self._sections)
            if s["sh_type"] != "SHT_NOBITS" and s["sh_flags"] & _SHF_ALLOC
        ]

    def _base(self, section: int | str) -> int:
        """The base address of a section. A cubin's all start at 0, so they are spread apart here.

        elftools gives a special section index, such as `SHN_ABS`, as a string.
        """
        is_apart = self._file["e_machine"] == "EM_CUDA" and isinstance(section, int)
        return int(section) << _SECTION_BITS if is_apart else 0

    def _place(self, symbol: Any) -> int:
        return self._base(symbol["st_shndx"]) + int(symbol["st_value"])

    def _offset(self, address: int) -> int | None:
        for start, size, offset in self._segments:
            if start <= address < start + size:
                return offset + address - start
        return None

    @cached_property
    def _symbols(self) -> list[Any]:
        tables = self._of_type("SHT_SYMTAB") or self._of_type("SHT_DYNSYM")
        return [symbol for table in tables for symbol in table.iter_symbols()]

    @cached_property
    def _addresses(self) -> dict[str, int]:
        return {
            symbol.name: self._place(symbol)
            for symbol in self._symbols
            if symbol["st_info"]["type"] in ("STT_FUNC", "STT_OBJECT") and self._place(symbol)
        }

    @cached_property
    def _names(self) -> dict[int, list[str]]:
        names: dict[int, list[str]] = {}
        for name, address in self._addresses.items():
            names.setdefault(address, []).append(name)
        return names

    @cached_property
    def pointers(self) -> dict[int, int]:
        """The words that the loader fills in, by their addresses."""
        values = {}
        for section in self._of_type("SHT_RELA") + self._of_type("SHT_REL"):
            symbols = self._sections[section["sh_link"]]
            for entry in section.iter_relocations():
                index = entry["r_info_sym"]
                at = self._base(section["sh_info"]) + entry["r_offset"]
                base = self._place(symbols.get_symbol(index)) if index else 0
                values[at] = base + (entry["r_addend"] if entry.is_RELA() else self._stored(at))
        return values
