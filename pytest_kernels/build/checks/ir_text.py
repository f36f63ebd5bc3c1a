"""Finds its way in the text that clang's front end writes, and collects the edits to it."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import cached_property

from pytest_kernels.cxx.libraries import is_library_file, is_toolchain_file
from pytest_kernels.device import markers
from pytest_kernels.device.markers import Marker

NAME = r'(?:"[^"]*"|[-\w.$]+)'
FUNCTION = re.compile(rf"^define [^@\n]*(@{NAME})\(.*\{{\n(?:[^}}\n].*\n|\n)*\}}$", re.M)
_ENTITY = re.compile(rf"^([@!]{NAME}) = (.*)", re.M)
_LOCAL = re.compile(rf"%{NAME}")
_DEFINITION = re.compile(rf"  (%{NAME}) = ")
_LOCATION = re.compile(r"!dbg (!\d+)")


def location(line: str) -> str:
    """The instruction's `!dbg` attachment, ready to be appended to another."""
    found = _LOCATION.search(line)
    return f", {found[0]}" if found else ""


def result(line: str) -> str:
    found = _DEFINITION.match(line)
    return found[1] if found else ""


class ModuleText:
    def __init__(self, text: str) -> None:
        self.text = text
        # The definitions of global variables and metadata, by their names with `@` or `!`.
        self.entities: dict[str, str] = dict(_ENTITY.findall(text))
        self.headers = {m[1]: m[0].partition("\n")[0] for m in FUNCTION.finditer(text)}
        self.declarations: dict[str, str] = {}

    def position(self, line: str) -> tuple[str, int]:
        """The file and line of an instruction or of a function's header."""
        found = _LOCATION.search(line)
        node = self.entities[found[1]] if found else ""
        number = re.search(r"\bline: (\d+)", node)
        while outer := re.search(r"\bfile: (!\d+)", node) or re.search(r"scope: (!\d+)", node):
            node = self.entities[outer[1]]
        file = re.search(r'filename: "([^"]*)"', node)
        return file[1] if file else "", int(number[1]) if number else 0

    def is_users(self, function: str) -> bool:
        file, _ = self.position(self.headers.get(function, ""))
        return bool(file) and not is_toolchain_file(file) and not is_library_file(file)

    def call(self, marker: Marker, *arguments: tuple[str, object]) -> str:
        """Declares the marker, and returns a call to it. Each argument is a type and a value."""
        if marker.kind in markers.UNDEFINED:
            attributes = "readnone willreturn speculatable"
        else:
            # Without `willreturn`, undefined behaviour after the call cannot remove it.
            attributes = "inaccessiblememonly nomerge cold"
        callee, types = f"{marker.result} @{marker.name}", ", ".join(t for t, _ in arguments)
        self.declarations[callee] = f"declare {callee}({types}) nounwind {attributes}"
        return f"call {callee}({', '.join(f'{type_} {value}' for type_, value in arguments)})"

    def call_if(self, condition: str, marker: Marker, index: str) -> str:
        """Returns a call that reaches the marker under `condition`, without splitting a block."""
        name = f"@if.{marker.name}"
        self.declarations[name] = (
            f"define internal void {name}(i1 %fails, i64 %index) alwaysinline nounwind {{\n"
            "  br i1 %fails, label %failed, label %end\n"
            f"failed:\n  {self.call(marker, ('i64', '%index'))}\n  br label %end\n"
            "end:\n  ret void\n}"
        )
        return f"call void {name}(i1 {condition}, i64 {index})"

    def intrinsic(self, returned: str, name: str, *types: str) -> str:
        """Declares an intrinsic that the module may lack, and returns the start of a call."""
        self.declarations[f" @{name}("] = f"declare {returned} @{name}({', '.join(types)})"
        return f"call {returned} @{name}"


class FunctionText:
    """One function. An edit replaces an item of `lines` with any number of lines."""

    def __init__(self, module: ModuleText, name: str, text: str) -> None:
        self.module, self.is_users = module, module.is_users(name)
        self.original = text.split("\n")
        self.lines = list(self.original)
        self._inserted: dict[int, list[str]] = defaultdict(list)
        self._count = 0

    @cached_property
    def definitions(self) -> dict[str, int]:
        return {name: at for at, line in enumerate(self.original) if (name := result(line))}

    @cached_property
    def users(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for line in self.original[1:]:
            for name in _LOCAL.findall(line, len(result(line)) + 2):
                found[name].append(line)
        return found

    @property
    def start(self) -> str:
        """A `!dbg` attachment for the line that declares the function."""
        scope, (_, line) = (
            location(self.original[0]).split()[-1],
            self.module.position(self.original[0]),
        )
        return f", !dbg !DILocation(line: {line}, scope: {scope})"

    def definition(self, name: str) -> str:
        return self.original[self.definitions[name]] if name in self.definitions else ""

    def base(self, name: str) -> str:
        """The variable or value from which a getelementptr or a cast makes `name`, if it does."""
        line = self.definition(name)
        if not re.search(" = (getelementptr|addrspacecast|bitcast) ", line):
            return ""
        # The base is the first name that is not a type's.
        names = re.findall(rf"[%@]{NAME}", line)[1:]
        return next((n for n in names if not re.match(r'%"?(struct|class|union)\.', n)), "")

    def source_name(self, name: str) -> str:
        """A value's name in C++. LLVM appends a number of its own to a name that is taken."""
        text = name[1:].strip('"').removesuffix(".ascast").removesuffix(".addr")
        names = {n[1:].strip('"').removesuffix(".addr") for n in self.definitions}
        for cut in range(len(text.rstrip("0123456789")), len(text)):
            # LLVM uses each number once in a function, so a repeated one is the user's own.
            same = re.compile(rf"\D{text[cut:]}$")
            if text[:cut] in names and sum(bool(same.search(n)) for n in names) <= 1:
                return text[:cut]
        return text

    def insert_after(self, at: int, *instructions: str) -> None:
        """Adds instructions at the source position of line `at`, whatever becomes of that line."""
        place = location(self.original[at])
        self._inserted[at] += [f"  {instruction}{place}" for instruction in instructions]

    def compute_after(self, at: int, instruction: str) -> str:
        """Inserts an instruction as `insert_after` does, and returns its result."""
        name = self.temporary()
        self.insert_after(at, f"{name} = {instruction}")
        return name

    def edited(self) -> str:
        inserted = self._inserted
        return "\n".join(
            text for at, line in enumerate(self.lines) for text in (line, *inserted.get(at, ()))
        )

    def temporary(self) -> str:
        self._count += 1
        return f"%pk.{self._count}"

    def undefined(self, kind: str, text: str, type_: str, line: str) -> tuple[str, str]:
        """Returns the name of a new undefined value, and the instruction that defines it."""
        # A library's line would hide the user's, from which the function is called.
        position = self.module.position(line) if self.is_users else ("", 0)
        name, marker = self.temporary(), Marker(kind, text, type_, *position)
        return name, f"  {name} = {self.module.call(marker, ('i32', self._count))}{location(line)}"
