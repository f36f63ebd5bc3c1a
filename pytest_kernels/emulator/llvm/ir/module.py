"""An IR module. Functions, variables and types are parsed only when a kernel uses them."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterator

from pytest_kernels.emulator.llvm.ir import data_layout, old_atomics
from pytest_kernels.emulator.llvm.ir.debug import LineTable
from pytest_kernels.emulator.llvm.ir.line_cache import LineCache
from pytest_kernels.emulator.llvm.ir.parser import Parser, parsing, unescape
from pytest_kernels.emulator.llvm.ir.syntax import Function, Instruction, Operand, Variable
from pytest_kernels.emulator.lower.types import VOID, Type
from pytest_kernels.emulator.program import Unsupported

_NAME = r'("[^"]*"|[-\w.$]+)'
# A program's IR can be tens of megabytes. A pattern that starts with a literal searches it
# several times as fast as one that starts with `^` or with alternatives.
_DEFINE = re.compile(rf"\ndefine [^@]*@{_NAME}\(")
_ENTITY = re.compile(rf"\n([%@!]){_NAME} = (.*)")
_LABEL = re.compile(rf"{_NAME}:")
_SWITCH = re.compile(r"\[\n((?:    .*\n)*)  \]")
_GLOBAL = re.compile(rf"@{_NAME}")
_ALIAS = re.compile(rf"[\w ]*\balias .*@{_NAME}$")
_PRINTF_FORMAT = re.compile(r'!\{!"0:0:([\da-f]+),(.*)"\}')
# Clang stores a `__managed__` variable under its name with this suffix. The name itself is that of
# a null pointer, which the runtime points at the variable.
MANAGED = ".managed"
_ASSEMBLY_LOAD = re.compile(r" asm .*_(?i:load|read)_")
_ASSEMBLY_WAIT = re.compile(r" asm .*(?i:s_waitcnt|s_barrier|s_nop|_dpp| row_|quad_perm)")
_LOAD_TO_LDS = re.compile(r"@llvm\.amdgcn\.[\w.]*load\.(to\.)?lds")
_CALLEE = re.compile(rf"@{_NAME}\(")
_INDIRECT_CALL = re.compile(rf" call [^@\n]*%{_NAME}\(")
_HEADER = re.compile(rf"\nde(?:fine|clare) [^@]*@{_NAME}\(.* (#\d+)")
_ATTRIBUTES = re.compile(r"\nattributes (#\d+) = (.*)")
_NOT_CODE = re.compile(r" *($|;|#dbg_|(tail )?call void @llvm\.dbg\.)")
# LLVM 16 replaced `readnone` with `memory(none)`.
_NO_MEMORY = re.compile(r" (memory\(none\)|readnone) ")


class Module:
    def __init__(self, text: str) -> None:
        self._text = text = f"\n{text}"
        self._starts = {match[1].strip('"'): match.start() + 1 for match in _DEFINE.finditer(text)}
        self._entities: dict[str, dict[str, str]] = {"%": {}, "@": {}, "!": {}}
        for sigil, name, definition in _ENTITY.findall(text):
            self._entities[sigil][name.strip('"')] = definition
        self._types: dict[str, Type] = {}
        self._variables: dict[str, Variable] = {}
        self._named: dict[str, frozenset[str]] = {}
        self._line_cache = LineCache(self._type)
        self.metadata = self._entities["!"]
        self.lines = LineTable(self.metadata)
        self._read: Callable[[str], Function] = self.parse_function

    @contextlib.contextmanager
    def reading(self, read: Callable[[str], Function]) -> Iterator[None]:
        """Has `read` supply this module's functions for a while, so that it can edit them."""
        self._read = read
        try:
            yield
        finally:
            self._read = self.parse_function

    @functools.cached_property
    def code_object_version(self) -> int:
        flag = re.compile(r'!"amd\w+_code_object_version", i32 (\d)00')
        found = next(filter(None, map(flag.search, self.metadata.values())), None)
        return int(found[1]) if found else 4

    @functools.cached_property
    def printf_formats(self) -> list[tuple[int, bytes]] | None:
        """The hash and text of each constant format string, or None if no `printf` is buffered."""
        if not (listed := self.metadata.get("llvm.printf.fmts")):
            return None
        nodes = (_PRINTF_FORMAT.match(self.metadata[n]) for n in re.findall(r"!(\d+)", listed))
        return [(int(node[1], 16), unescape(node[2])) for node in nodes if node]

    @functools.cached_property
    def has_own_waits(self) -> bool:
        """Whether any function loads in assembly or directly to LDS, and so must wait itself."""
        return bool(_ASSEMBLY_LOAD.search(self._text) or _LOAD_TO_LDS.search(self._text))

    def manages_waits(self, name: str) -> bool:
        """Whether a function has such loads, or waits, barriers or DPP in assembly."""
        body = self._body(name) if self.defines(name) else ""
        return any(each.search(body) for each in (_ASSEMBLY_LOAD, _ASSEMBLY_WAIT, _LOAD_TO_LDS))

    def require_known_layout(self) -> None:
        layout = re.search(r'^target datalayout = "(.*)"', self._text, re.MULTILINE)
        if layout and (unknown := data_layout.unknown_parts(layout[1])):
            raise Unsupported(f"a data layout with `{'-'.join(unknown)}`")

    def attributes(self, function: str) -> str:
        start = self._starts[function]
        group = re.search(r" (#\d+) [^#]*$", self._text[start : self._text.index("\n", start)])
        return self._attribute_groups.get(group[1], "") if group else ""

    @functools.cached_property
    def _attribute_groups(self) -> dict[str, str]:
        return dict(_ATTRIBUTES.findall(self._text))

    def is_managed(self, name: str) -> bool:
        return name + MANAGED in self._entities["@"]

    def has_variable(self, name: str) -> bool:
        return name in self._entities["@"]

    def defines(self, name: str) -> bool:
        return name in self._starts

    def named_in(self, name: str) -> frozenset[str]:
        """The functions that a function names, or could call through a pointer."""
        if name not in self._starts:
            return frozenset()
        if name not in self._named:
            body = self._body(name).partition("\n")[2]
            named = [self.resolve(each.strip('"')) for each in set(_GLOBAL.findall(body))]
            named += self.address_taken() if _INDIRECT_CALL.search(body) else ()
            self._named[name] = frozenset(named)
        return self._named[name]

    def is_pure(self, name: str) -> bool:
        """Whether a function's result depends on its arguments alone, and it has no effects."""
        return name in self._pure_functions

    @functools.cached_property
    def _pure_functions(self) -> set[str]:
        groups = self._attribute_groups
        return {
            name.strip('"')
            for name, group in _HEADER.findall(self._text)
            if _NO_MEMORY.search(groups[group])
            # Clang marks every function as convergent, but LLVM only the intrinsics that are.
            and not (name.startswith("llvm.") and "convergent" in groups[group])
        }

    def resolve(self, name: str) -> str:
        """The name that an alias refers to, or `name` itself if it is not an alias."""
        alias = _ALIAS.match(self._entities["@"].get(name, ""))
        return alias[1].strip('"') if alias else name

    def address_taken(self) -> list[str]:
        """The device functions that an indirect call could reach."""
        named = {name.strip('"') for name in _GLOBAL.findall(_CALLEE.sub("(", self._text))}
        return [
            name
            for name, start in self._starts.items()
            if name in named
            and "amdgpu_kernel" not in self._text[start : self._text.find("@", start)]
        ]

    def _type(self, name: str) -> Type:
        if name not in self._types:
            definition = self._entities["%"][name].removeprefix("type ")
            is_opaque = definition == "opaque"
            self._types[name] = VOID if is_opaque else Parser(definition, self._type).type()
        return self._types[name]

    def variable(self, name: str) -> Variable:
        if name not in self._variables:
            self._variables[name] = self._parse_variable(name)
        return self._variables[name]

    def _parse_variable(self, name: str) -> Variable:
        if name not in self._entities["@"]:
            raise Unsupported(f"`{name}`, which is declared but not defined")
        with parsing(self._entities["@"][name]):
            parser = Parser(self._entities["@"][name], self._type)
            words = parser.skip_to("global", "constant")
            space = int(words[words.index("addrspace") + 2]) if "addrspace" in words else 0
            is_constant, type_ = parser.take() == "constant", parser.type()
            initializer = None if "external" in words else parser.value(type_)
        if initializer and self.is_managed(name):
            initializer = Operand(type_, "global", name + MANAGED)
        return Variable(name, type_, space, is_constant, initializer)

    def _body(self, name: str) -> str:
        start = self._starts[name]
        return self._text[start : self._text.index("\n}", start) + 1]

    def function(self, name: str) -> Function:
        return self._read(name)

    def parse_function(self, name: str) -> Function:
        if name not in self._starts:
            raise Unsupported(f"IR in which the definition of `{name}` cannot be found")
        body = self._body(name)
        header, *lines = _SWITCH.sub(lambda m: f"[{' '.join(m[1].split())}]", body).split("\n")
        with parsing(header):
            result, parameters = Parser(header, self._type).signature()
        # An unlabelled entry block takes the next number after the unnamed parameters.
        label = str(sum(parameter.name.isdigit() for parameter in parameters))
        blocks: dict[str, list[Instruction]] = {}
        for line in lines:
            if not line.startswith(" ") and (match := _LABEL.match(line)):
                label = match[1].strip('"')
            elif line.startswith("  %") or not _NOT_CODE.match(line):
                instruction = self._line_cache.parse(line)
                blocks.setdefault(label, []).extend(old_atomics.upgraded(instruction))
        subprogram = re.search(r"!dbg !(\d+)", header)
        location = int(subprogram[1]) if subprogram else None
        return Function(name, result, parameters, blocks, location)


@functools.lru_cache(maxsize=4)
def parse_module(text: bytes) -> Module:
    """Cached, because the instances of a batch share a module and tend to run consecutively."""
    return Module(text.decode())
