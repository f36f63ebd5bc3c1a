"""Checks tables of vector instructions against numpy. The forms of one table are one kernel.

A form reads $a, $b and $c, and `vcc`, whose bit is `x.flag`. It writes $d, which first holds `x.d`,
and may write the mask $m. Capitals name register pairs. Its rule gives the bits of $d, the mask as
booleans, or both. A 16-bit column is a pair of halves, and a single 16-bit result is zero-extended.
"""

import functools
import itertools
import re
from string import Template
from types import SimpleNamespace

import numpy as np
from support.assembly import Assembly

COUNT = 1024
_NAMES = {name: f"v{n}" for name, n in zip("abcd", (2, 4, 6, 12), strict=True)}
_NAMES |= {name.upper(): f"v[{v[1:]}:{int(v[1:]) + 1}]" for name, v in _NAMES.items()}
_START = """
v_lshl_or_b32 v0, s2, 6, v0
v_lshlrev_b32 v1, 5, v0
v_lshlrev_b32 v0, 4, v0
global_load_dwordx4 v[2:5], v1, s[8:9]
global_load_dwordx4 v[6:9], v1, s[8:9] offset:16
s_waitcnt vmcnt(0)"""
_FORM = f"""
v_mov_b32 v12, v8
v_mov_b32 v13, v9
v_cmp_gt_i32 vcc, 0, v8
s_mov_b64 s[20:21], 0
s_nop 7
{{}}
s_mov_b64 exec, -1
s_nop 7
v_cndmask_b32 v14, 0, 1, s[20:21]
global_store_dwordx3 v0, v[12:14], s[10:11]
v_add_u32 v0, {16 * COUNT}, v0
s_nop 0"""
# The instructions that only one of the two tested architectures has.
_ONLY = {
    "gfx90a": r"v_ma(c|d|d[am]k|d_legacy)_f32",
    "gfx950": r"v_mov_b64|v_lshl_add_u64|v_fma[am]k|bitop3|imum3|bf16|v_cvt_pk_f16|permlane|prng"
    r"|ashr_pk|[bf][fp][48]",
}


def _edges(dtype):
    if dtype.kind == "f":
        info = np.finfo(dtype)
        values = [0, 0.5, 1, 1.5, 2.5, np.pi, info.max, info.tiny, info.smallest_subnormal, np.inf]
        return np.array([*values, *(-value for value in values), np.nan], dtype)
    bits = 8 * dtype.itemsize
    values = [0, 1, 2, 7, 13, -1, -2, bits - 1, bits, 2**23, 2**24 - 1, 2 ** (bits // 2)]
    values += [2 ** (bits - 1) + n for n in (-2, -1, 0, 1)]
    return np.array([value % 2**64 for value in values], np.uint64).astype(dtype)


@functools.cache
def columns(name):
    """Every pair of edge values, then any bits, then everyday numbers. No NaN signals."""
    dtype, rng, found = np.dtype(name), np.random.default_rng(0), []
    edges, count = _edges(dtype), COUNT * (2 if dtype.itemsize == 2 else 1)
    pairs = np.array(list(itertools.product(edges, repeat=2)), dtype).T
    for first in (*pairs, *rng.choice(edges, (2, pairs.shape[1]))):
        bits = np.frombuffer(rng.bytes(300 * dtype.itemsize), dtype).copy()
        everyday = rng.normal(size=count) * 2.0 ** rng.integers(-3, 9, count)
        if dtype.kind == "f":
            bits[bits != bits] = np.nan
        else:
            everyday = everyday.astype(np.int64)
        found.append(np.concatenate([first, bits, everyday.astype(dtype)])[:count])
    return [each.reshape(COUNT, 2) if count > COUNT else each for each in found]


def _as_words(column):
    """Two words for each lane."""
    column = np.ascontiguousarray(column)
    size = column.nbytes // COUNT
    return column.view(f"u{size}").astype(np.uint64).reshape(COUNT, 1).view(np.uint32)


def _difference(got, expected):
    if expected.dtype == bool:
        return got[:, 2] != expected
    words = 2 if expected.nbytes == 8 * COUNT else 1
    got, wanted = (each[:, :words].copy() for each in (got, _as_words(expected)))
    differs = got != wanted
    if expected.dtype.kind == "f":
        bits, got, wanted = (
            f"u{expected.itemsize}",
            *(x.view(expected.dtype) for x in (got, wanted)),
        )
        differs = (got.view(bits) != wanted.view(bits)) & ~(np.isnan(got) & np.isnan(wanted))
    return differs.any(axis=1)


class Tables:
    def __init__(self):
        self._tables, self._assemblies = {}, {}

    def add(self, name, inputs, forms, **descriptor):
        """`inputs` is a dtype, or the four columns. `descriptor` sets `.amdhsa_` fields."""
        self._tables[name] = (
            columns(inputs) if isinstance(inputs, str) else inputs,
            forms,
            descriptor,
        )

    def _forms(self, name, arch):
        return {
            form: rule
            for form, rule in self._tables[name][1].items()
            if all(arch == only for only, pattern in _ONLY.items() if re.search(pattern, form))
        }

    def _assembly(self, arch):
        if arch not in self._assemblies:
            assembly = self._assemblies[arch] = Assembly()
            for name, (_, _, descriptor) in self._tables.items():
                forms = (form.replace(";", "\ns_nop 7\n") for form in self._forms(name, arch))
                body = Template("".join(map(_FORM.format, forms))).substitute(_NAMES, m="s[20:21]")
                assembly.add(name, _START + body, **descriptor)
        return self._assemblies[arch]

    def faults(self, gpu):
        """A line for each form that gives a wrong result."""
        with np.errstate(all="ignore"):
            names = [name for name in self._tables if self._forms(name, gpu.target.arch)]
            return [line for name in names for line in self._faults_in(gpu, name)]

    def _faults_in(self, gpu, name):
        inputs, forms = self._tables[name][0], self._forms(name, gpu.target.arch)
        words = np.hstack(list(map(_as_words, inputs)))
        out = gpu.inout(np.zeros((len(forms), COUNT, 4), np.uint32))
        self._assembly(gpu.target.arch).run(gpu, name, words, out, grid=COUNT // 64)
        x = SimpleNamespace(**dict(zip("abcd", inputs, strict=True)), flag=words[:, 6] >= 2**31)
        for (form, rule), got in zip(forms.items(), out.numpy(), strict=True):
            results = rule(x)
            for expected in results if isinstance(results, tuple) else [results]:
                if len(wrong := np.flatnonzero(_difference(got, expected))):
                    at, operands = wrong[0], ", ".join(str(each[wrong[0]]) for each in inputs)
                    yield (
                        f"{name}: {form}: {len(wrong)} wrong; lane {at} ({operands}) gave "
                        f"{[hex(word) for word in got[at, :3]]}, not {expected[at]!s}"
                    )
