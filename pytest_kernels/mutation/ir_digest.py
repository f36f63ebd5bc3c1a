"""A digest of a kernel's LLVM IR or PTX that ignores names, lines and the module's other code."""

from __future__ import annotations

import functools
import re

from pytest_kernels.build.digests import digest_json
from pytest_kernels.device.markers import PREFIX

_NAME = r'"[^"\n]*"|[-\w.$]+'
_IR_DEFINITIONS = (
    re.compile(rf"^define [^@\n]*(@(?:{_NAME}))\((?s:.*?)^\}}", re.M),
    re.compile(rf"^([@%](?:{_NAME})) = .*", re.M),
    re.compile(r"^attributes (#\d+) = .*", re.M),
)
# The first alternative keeps strings whole.
_IR_NOISE = re.compile(r'("[^"\n]*")|;.*|,? ![\w.]+ !\d+|^ *#dbg_.*|^.*@llvm\.dbg\..*', re.M)
_IR_LABEL = re.compile(rf"^({_NAME}):", re.M)
_IR_WORD = re.compile(rf'[@%](?:{_NAME})|#\d+|"[^"\n]*"|[-\w.]+|\S')

_PTX_DEFINITIONS = (
    # Inline assembly has braces too, so a function is taken to last until the next directive that
    # cannot be in one.
    re.compile(
        r"^[ \w.]*\.(?:entry|func)\s+(?:\([^)]*\)\s*)?([\w$]+)[^;{]*\{(?s:.*?)"
        r"(?=^[ \w.]*\.(?:entry|func)\s|^\s*\.(?:file|section)\s|\Z)",
        re.M,
    ),
    re.compile(r"^[ \w.]*\.(?:global|shared|const) [^=;\[\n]*?([\w$]+)\s*(?:[\[=][^;]*)?;", re.M),
)
_PTX_NOISE = re.compile(r'("[^"\n]*")|//.*|^\s*\.(?:loc|reg)\s.*', re.M)
_PTX_WORD = re.compile(r"[%\w$.]+|\S")
_PTX_LOCAL = re.compile(r"%[a-z]{1,2}\d+|\$L\w+|__local_depot\d+")


def ir_digest(text: bytes, linkage_name: str) -> str:
    """Equal digests mean equal code. If the kernel cannot be found, the digest is the text's."""
    is_ptx, definitions = _definitions(text)
    pending = [linkage_name if is_ptx else f"@{linkage_name}"]
    if pending[0] not in definitions:
        return digest_json(text.decode("latin-1"))
    numbers, bodies = {pending[0]: 0}, []
    for name in pending:
        body = (_PTX_NOISE if is_ptx else _IR_NOISE).sub(r"\1", definitions[name])
        words = (
            _PTX_WORD.findall(body) if is_ptx else _IR_WORD.findall(_IR_LABEL.sub(r"%\1:", body))
        )
        local: dict[str, int] = {}
        for at, word in enumerate(words):
            if word in definitions:
                if word not in numbers:
                    numbers[word] = len(numbers)
                    pending.append(word)
                words[at] = f"<{numbers[word]}>"
            elif _PTX_LOCAL.fullmatch(word) if is_ptx else word.startswith(("%", f"@{PREFIX}")):
                # A PTX register's letters give its type.
                kind = word.rstrip("0123456789") if is_ptx and word[0] == "%" else ""
                words[at] = f"{kind}:{local.setdefault(word, len(local))}"
        bodies.append(" ".join(words))
    # Two variables may have equal definitions, and host code sets them by name.
    variables = [name for name in pending if _is_variable(definitions[name], is_ptx)]
    return digest_json(bodies, variables)


def _is_variable(definition: str, is_ptx: bool) -> bool:
    return definition.endswith(";") if is_ptx else "externally_initialized" in definition


@functools.lru_cache(maxsize=4)
def _definitions(text: bytes) -> tuple[bool, dict[str, str]]:
    decoded = text.decode("latin-1")
    is_ptx = "\n.target sm_" in decoded
    patterns = _PTX_DEFINITIONS if is_ptx else _IR_DEFINITIONS
    return is_ptx, {found[1]: found[0] for each in patterns for found in each.finditer(decoded)}
