"""Writes the three edited forms of a source: with probes, with all its mutants, and with one.

The second form is called the schemata. Every form keeps each line's number, which waivers name.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pytest_kernels.cxx.insertions import insert, with_preamble
from pytest_kernels.cxx.lexer import without_comments
from pytest_kernels.emulator.machine.meter import PROBES, SELECTOR
from pytest_kernels.mutation.mutant import Form, Mutant, Probe, Site, SourceFile

# A mutant often leaves a variable unused, which -Werror must not turn into a failed build.
_NO_WARNINGS = """\
#if defined(__NVCC__)
#pragma nv_diag_suppress 39, 68, 111, 128, 174, 177, 179, 186, 236, 549, 550
#elif defined(__clang__)
#pragma clang diagnostic ignored "-Weverything"
#endif
"""
# Both helpers do nothing while the compiler evaluates a constant, which therefore stays one. The
# compiler would fold the static variables if no host code named them.
_HELPERS = f"""\
#ifndef PYTEST_KERNELS_IS
#if defined(__HIP__) || defined(__CUDACC__)
static __attribute__((constant)) unsigned {SELECTOR};
static __attribute__((device)) unsigned {PROBES}[%d];
static __attribute__((used)) void* pytest_kernels_name(bool pytest_kernels_a) {{
  return pytest_kernels_a ? (void*)&{SELECTOR} : (void*){PROBES};
}}
static inline __attribute__((host, device, always_inline)) constexpr bool pytest_kernels_is(
    unsigned pytest_kernels_n) {{
#if defined(__HIP_DEVICE_COMPILE__) || defined(__CUDA_ARCH__)
  if (!__builtin_is_constant_evaluated()) return {SELECTOR} == pytest_kernels_n;
#endif
  return false;
}}
static inline __attribute__((host, device, always_inline)) constexpr bool pytest_kernels_probe(
    unsigned pytest_kernels_n, bool pytest_kernels_a) {{
#if defined(__HIP_DEVICE_COMPILE__) || defined(__CUDA_ARCH__)
  if (!__builtin_is_constant_evaluated() && pytest_kernels_a) {PROBES}[pytest_kernels_n] = 1;
#endif
  return true;
}}
#define PYTEST_KERNELS_IS(n) pytest_kernels_is(n)
#define PYTEST_KERNELS_PROBE(n, a) (void)pytest_kernels_probe(n, a)
#else
#define PYTEST_KERNELS_IS(n) 0
#define PYTEST_KERNELS_PROBE(n, a) (void)0
#endif
#endif
"""
_PRAGMA = re.compile(r"^[ \t]*#[ \t]*pragma\b.*", re.M)
_DIRECTIVE = re.compile(r"^[ \t]*#", re.M)

# Pieces of text, each with the number of the probe or mutant that it is for, if it has one.
_Pieces = list[tuple[str, int | None]]


@dataclass(frozen=True)
class Instrumented:
    preamble: str
    body: SourceFile
    # Ranges of `body`, and the probes or mutants that an error within each may be due to.
    ranges: list[tuple[int, int, frozenset[int]]]

    @property
    def text(self) -> str:
        return with_preamble(self.preamble, self.body.text)

    def causes(self, line: int, column: int | None) -> frozenset[int]:
        """The probes or mutants to leave out, so that an error at this place goes away."""
        start, end = self.body.start_of(line), self.body.start_of(line + 1)
        around = [each for each in self.ranges if column and each[0] < start + column <= each[1]]
        if around:
            return min(around, key=lambda each: each[1] - each[0])[2]
        on_line = (
            numbers for at, to, numbers in self.ranges if start <= at < end or at < start < to
        )
        return frozenset().union(*on_line)


def with_mutant(mutant: Mutant) -> str:
    header = f"#include <{mutant.header}>\n" if mutant.header else ""
    lost = mutant.file.text.count("\n", mutant.start, mutant.end) - mutant.replacement.count("\n")
    before = mutant.applied(0, mutant.end)
    after = "\\\n" * lost + mutant.file.text[mutant.end :]
    return with_preamble(header + _NO_WARNINGS, before + after)


def with_probes(file: SourceFile, probes: Mapping[int, Probe], count: int) -> Instrumented:
    """`count` exceeds the number of every probe in every file."""
    by_site: dict[Site, _Pieces] = defaultdict(list)
    for number, probe in probes.items():
        end = ";" if probe.site.form in (Form.DECLARATION, Form.STATEMENT) else ","
        text = f"PYTEST_KERNELS_PROBE({number}, ({probe.condition or 'true'})){end} "
        by_site[probe.site].append((text, number))
    brackets = {Form.DECLARATION: ("", ""), Form.STATEMENT: ("{ ", " }")}
    wraps = []
    for site, pieces in by_site.items():
        opening, closing = brackets.get(site.form, ("(", ")"))
        wraps.append((site, [(opening, None), *pieces], closing))
    return _wrapped(file, wraps, count)


def can_switch(mutant: Mutant) -> bool:
    return bool(mutant.site and not mutant.header and not _DIRECTIVE.search(_alternative(mutant)))


def with_mutants(file: SourceFile, mutants: Mapping[int, Mutant]) -> Instrumented:
    """The selector is the same for a whole launch, so no branch that it adds is divergent."""
    by_site: dict[Site, _Pieces] = defaultdict(list)
    for number, mutant in mutants.items():
        assert mutant.site
        test, form = f"PYTEST_KERNELS_IS({number})", mutant.site.form
        code = re.sub(r"\\?\r?\n", " ", _alternative(mutant))
        text = f"{test} ? {_opening(form)}{code})) : "
        if form is Form.STATEMENT:
            text = f"if ({test}) {{ {code} }} else "
        by_site[mutant.site].append((text, number))
    wraps = []
    for site, pieces in by_site.items():
        opening, last, closing = "(", _opening(site.form), ")))"
        if site.form is Form.STATEMENT:
            opening, last, closing = "{ ", "{ ", " } }"
        wraps.append((site, [(opening, None), *pieces, (last, None)], closing))
    return _wrapped(file, wraps, 1)


def _opening(form: Form) -> str:
    return f"(({form.value})(" if form.value else "(("


def _alternative(mutant: Mutant) -> str:
    assert mutant.site
    return _PRAGMA.sub("", without_comments(mutant.applied(mutant.site.start, mutant.site.end)))


def _wrapped(
    file: SourceFile, wraps: Iterable[tuple[Site, _Pieces, str]], probes: int
) -> Instrumented:
    """Puts each site between its opening pieces and its closing text. Sites nest."""
    insertions: list[tuple[int, str]] = []
    # The entries for `ranges`, with the indices of their first and last insertions.
    spans: list[tuple[int, int, frozenset[int]]] = []
    # The sites that are open: their ends, their closing texts, and the rest of their entries.
    unclosed: list[tuple[int, str, int, frozenset[int]]] = []

    def close(upto: int) -> None:
        while unclosed and unclosed[-1][0] <= upto:
            end, closing, opened, numbers = unclosed.pop()
            spans.append((opened, len(insertions), numbers))
            insertions.append((end, closing))

    forms = list(Form)
    for site, pieces, closing in sorted(
        wraps, key=lambda wrap: (wrap[0].start, -wrap[0].end, forms.index(wrap[0].form))
    ):
        close(site.start)
        numbers = frozenset(number for _, number in pieces if number is not None)
        unclosed.append((site.end, closing, len(insertions), numbers))
        for text, number in pieces:
            if number is not None:
                spans.append((len(insertions), len(insertions), frozenset([number])))
            insertions.append((site.start, text))
    close(len(file.text))
    body, places = insert(file.text, insertions)
    ranges = [(places[first].start, places[last].stop, numbers) for first, last, numbers in spans]
    return Instrumented(_NO_WARNINGS + _HELPERS % probes, SourceFile(file.path, body), ranges)
