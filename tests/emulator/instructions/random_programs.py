"""Seeded random programs with divergent control flow, and no undefined behaviour."""

import random

# Operands are u32, so that nothing is promoted to a signed type that could overflow.
_OPERATIONS = (
    *(f"({{}} {sign} {{}})" for sign in "+-*&|^"),
    *(f"u32({{}} {sign} {{}})" for sign in ("<", "==", "&&")),
    "({} << {} % 32)",
    "({} >> {} % 32)",
    "u32(int({}) >> {} % 32)",
    "({} / ({} | 1))",
    "({} % ({} % 97 + 1))",
    "u32(int({}) / int({} % 97 + 1))",
    "u32(short({}) < (signed char)({}))",
    "u32(u64({}) * {} >> 29)",
    "({} & 4 ? {} : {})",
)
_SCALARS = {"a": "u32", "b": "u32", "c": "u8", "d": "short", "e": "u64"}


class Writer:
    def __init__(self, seed, number, byte_count=8):
        self._rng = random.Random(f"{seed} {number}")
        self._number = number
        self._arrays = {"p": ("u32", 4), "q": ("u8", byte_count), "r": ("u16", 37)}

    def _place(self, depth):
        if self._rng.random() < 0.7:
            return self._rng.choice(list(_SCALARS))
        name = self._rng.choice(list(self._arrays))
        return f"{name}[{self._value(depth - 1)} % {self._arrays[name][1]}]"

    def _value(self, depth=2):
        rng = self._rng
        if depth > 0 and rng.random() < 0.8:
            return rng.choice(_OPERATIONS).format(*(self._value(depth - 1) for _ in range(3)))
        if rng.random() < 0.2:
            return f"{rng.getrandbits(rng.choice((2, 8, 32)))}u"
        return f"u32({self._place(depth)})"

    def _test(self, odds):
        return f"({self._value(1)} + a) % {odds} == 1"

    def _block(self, depth, in_loop):
        count = self._rng.randint(2, 4)
        return "{\n" + "\n".join(self._statement(depth, in_loop) for _ in range(count)) + "\n}"

    def _statement(self, depth, in_loop):
        kinds = ["assign"] * 4 + ["leave", "call"] + ["if", "for", "do", "switch"] * min(depth, 2)
        kind, i, inner = self._rng.choice(kinds), f"i{depth}", depth - 1
        if kind == "if":
            yes, no = (self._block(inner, in_loop) for _ in range(2))
            return f"if ({self._test(2)}) {yes} else {no}"
        if kind == "for":
            head = f"u32 {i} = {self._value(1)} % 5; {i}; --{i}, b += {i}"
            return f"for ({head}) {self._block(inner, True)}"
        if kind == "do":
            body = self._block(inner, True)
            return f"{{ u32 {i} = 0; do {body} while (++{i} < 4 && {self._test(2)}); }}"
        if kind == "switch":
            cases = (
                f"{label}: {self._statement(inner, in_loop)} {self._rng.choice(('break;', ''))}"
                for label in ("case 0", "case 3", "default", "case 1")
            )
            return f"switch ({self._value(1)} % 5) {{ {' '.join(cases)} }}"
        if kind == "leave":
            ways = ["return a ^ b", "goto end", *["break", "continue"] * 2 * in_loop]
            return f"if ({self._test(7)}) {self._rng.choice(ways)};"
        if kind == "call" and self._number % 3:
            return f"if ({self._test(5)}) a += f{self._number // 3 * 3}(b);"
        return f"{self._place(1)} ^= {self._value()}; a = a * 33 + b;"

    def function(self, kind="CALLED"):
        scalars = (f"{t} {v} = x * {self._rng.getrandbits(32)}u;" for v, t in _SCALARS.items())
        arrays = (f"{t} {v}[{size}] = {{{t}(x), 7}};" for v, (t, size) in self._arrays.items())
        sums = (f"for (u32 each : {v}) a = a * 31 + each;" for v in self._arrays)
        body = [
            *scalars,
            *arrays,
            self._block(3, False),
            "end:",
            *sums,
            "return a + b + c + d + e;",
        ]
        return f"{kind} u32 f{self._number}(u32 x) {{\n" + "\n".join(body) + "\n}\n"


def source(seed, count):
    functions = "".join(Writer(seed, number).function() for number in range(count))
    choices = "".join(f"which == {number} ? f{number}(x) : " for number in range(count))
    return f"""#include "portable.h"
{functions}__device__ u32 program(int which, u32 x) {{ return {choices}0; }}
"""
