"""A PTX module. A function's body is parsed only when a kernel uses it."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from dataclasses import replace

from pytest_kernels.device.stored_ir import OWN_FOLDER
from pytest_kernels.emulator.program import Unsupported
from pytest_kernels.emulator.ptx import declarations
from pytest_kernels.emulator.ptx.body import BodyParser
from pytest_kernels.emulator.ptx.declarations import NAME
from pytest_kernels.emulator.ptx.syntax import Function, Variable

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?\*/", re.S)
_FILE = re.compile(rf"^\s*\.file\s+(\d+)\s+({_STRING})", re.M)
# A directive that ends with its line, a variable, or the start of a function or of a section.
_ITEM = re.compile(
    r"\s*(?:\.(?:version|target|address_size|file|loc)\b[^\n]*|(?P<head>[^;{=]*)(?:=[^;]*)?(?P<end>[;{]))"
)
_BRACE = re.compile(r"[{}]")
_CALLED = re.compile(rf"\bcall(?:\.uni)?\s*(?:\([^)]*\)\s*,)?\s*{NAME}")


class Module:
    def __init__(self, text: str) -> None:
        text = _COMMENT.sub(lambda found: found[1] or "", text)
        self.files = {int(n): _file_name(name) for n, name in _FILE.findall(text)}
        self.has_wide_addresses = bool(re.search(r"\.address_size\s+64", text))
        self.variables: dict[str, Variable] = {}
        # The functions that the module defines. Those here have no body yet.
        self.headers: dict[str, Function] = {}
        self._bodies: dict[str, str] = {}
        self._aliases: dict[str, str] = {}
        at = 0
        while item := _ITEM.match(text, at):
            at = item.end()
            if item["end"] == "{":
                at = _end_of_block(text, at)
            if item["end"]:
                with contextlib.suppress(Unsupported):  # its users do not find it
                    self._add(item[0].strip()[:-1], text[item.end() : at - 1], item["end"] == "{")

    def _add(self, head: str, body: str, has_body: bool) -> None:
        if alias := re.fullmatch(rf"\.alias\s+({NAME})\s*,\s*({NAME})\s*", head):
            self._aliases[alias[1]] = alias[2]
        elif function := declarations.header(head.partition("=")[0]):
            if has_body:
                self.headers[function.name], self._bodies[function.name] = function, body
        elif not has_body:
            for variable in declarations.variables(head):
                if not (variable.is_extern and variable.name in self.variables):
                    self.variables[variable.name] = variable

    def resolve(self, name: str) -> str:
        """The name that an alias refers to, or `name` itself if it is not an alias."""
        return self._aliases.get(name, name)

    def function(self, name: str) -> Function:
        if name not in self.headers:
            raise Unsupported(f"PTX in which the definition of `{name}` cannot be found")
        function = replace(self.headers[name], body=[], variables={}, branch_targets={})
        BodyParser(function, self.files).parse(self._bodies[name])
        return function

    @functools.cached_property
    def address_taken(self) -> list[Function]:
        """The device functions that an indirect call could reach."""
        texts = [*self._bodies.values(), *(each.initializer for each in self.variables.values())]
        named = {name for text in texts for name in re.findall(NAME, _CALLED.sub("", text))}
        named = set(map(self.resolve, named))
        return [each for each in self.headers.values() if each.name in named and not each.is_kernel]


def _file_name(literal: str) -> str:
    """Bytes outside ASCII are written in octal."""
    name = os.fsencode(literal[1:-1]).decode("unicode_escape").encode("latin-1", "replace")
    return os.fsdecode(name).removeprefix(f"{OWN_FOLDER}/")


def _end_of_block(text: str, start: int) -> int:
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.end()
    raise Unsupported("PTX that is cut short")


@functools.lru_cache(maxsize=4)
def parse_module(text: bytes) -> Module:
    """Cached, because the instances of a batch share a module and tend to run consecutively."""
    return Module(text.decode(errors="surrogateescape"))
