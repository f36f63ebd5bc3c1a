"""HIP's atomics in global memory and LDS: the old values must fit some order of the threads."""

import operator

import numpy as np
from expressions import TYPES, write_source
from support.variants import BOTH, builddir_fixture, gpu_fixture, on  # noqa: F401

THREADS, CELLS = 200, 50
SOURCE = """#include "expressions.h"
template <class T, class F> __device__ void apply(bool lds, T* cells, const T* x, T* old, F f) {{
  __shared__ u64 room[{cells}];
  T* staged = (T*)room;
  const int t = threadIdx.x;
  if (!lds) return void(old[t] = f(cells + t % {cells}, x[t]));
  if (t < {cells}) staged[t] = cells[t];
  __syncthreads();
  old[t] = f(staged + t % {cells}, x[t]);
  __syncthreads();
  if (t < {cells}) cells[t] = staged[t];
}}
#define ATOMIC(n, T, ...) \\
  if (row == n) \\
    apply(lds, (T*)cells, (const T*)x, (T*)old, [](T* p, T x) {{ return __VA_ARGS__; }});
__global__ void atomics(int row, bool lds, void* cells, const void* x, void* old) {{
{rows}
}}
"""
FUNCTIONS = {
    "Add": (operator.add, "i32 u32 u64 f32 f64"),
    "Sub": (operator.sub, "i32 u32"),
    "Exch": (lambda old, x: x, "i32 u32 u64 f32"),
    "Min": (min, "i32 u32 u64"),
    "Max": (max, "i32 u32 u64"),
    "And": (operator.and_, "i32 u32 u64"),
    "Or": (operator.or_, "i32 u32 u64"),
    "Xor": (operator.xor, "i32 u32 u64"),
}
LOOP = "({ u32 was, now = *p; while (was = now, (now = atomicCAS(p, was, was * x)) != was); was; })"
ROWS = [
    *(
        (t, f"atomic{name}{scope}(p, x)", function)
        for name, (function, types) in FUNCTIONS.items()
        for t in types.split()
        for scope in (("", "_system") if t == "i32" else ("",))
    ),
    ("u32", "atomicInc(p, x)", lambda old, x: 0 if old >= x else old + 1),
    ("u32", "atomicDec(p, x)", lambda old, x: x if old == 0 or old > x else old - 1),
    *(
        (t, "atomicCAS(p, x & 3, x)", lambda old, x: x if old == x & 3 else old)
        for t in ("i32", "u64")
    ),
    ("u32", LOOP, operator.mul),
    *((t, "unsafeAtomicAdd(p, x)", operator.add) for t in ("f32", "f64")),
    ("i32", "__atomic_fetch_min(p, x, __ATOMIC_SEQ_CST)", min),
    ("i64", "__atomic_fetch_max(p, x, __ATOMIC_ACQ_REL)", max),
    ("u32", "__atomic_fetch_nand(p, x, __ATOMIC_RELAXED)", lambda old, x: ~(old & x)),
]
RECENT_ROWS = [
    # HIP 5.2's loops for these return the new value.
    *((t, f"atomic{f.__name__.title()}(p, x)", f) for t in ("f32", "f64") for f in (min, max)),
    ("u8", "__atomic_fetch_add(p, x, __ATOMIC_RELAXED)", operator.add),
    ("f16", "as<f16>(__hip_atomic_fetch_add((_Float16*)p, as<_Float16>(x), 0, 4))", operator.add),
    ("i16", "__atomic_fetch_min(p, x, __ATOMIC_RELAXED)", min),
    ("f64", "atomicExch(p, x)", lambda old, x: x),
    ("f32", "atomicSub(p, x)", operator.sub),
    ("i64", "atomicMin(p, x)", min),
]


def has_order(function, value, updates, final):
    """Whether the (operand, old value) pairs can be chained from `value` to `final`."""
    if not updates:
        return value == final
    return any(
        old == value
        and has_order(function, function(value, x), updates[:n] + updates[n + 1 :], final)
        for n, (x, old) in enumerate(updates)
    )


@on(*BOTH)
def test_atomics(gpu, builddir, variant):
    rows = ROWS + RECENT_ROWS * variant.startswith("recent")
    text = "\n".join(f"  ATOMIC({n}, {t}, {code})" for n, (t, code, _) in enumerate(rows))
    source = write_source(builddir, SOURCE.format(cells=CELLS, rows=text))
    kernel, rng = gpu.kernel(source, "atomics"), np.random.default_rng(0)
    for number, (t, code, function) in enumerate(rows):
        start, x = (rng.integers(-4, 6, size).astype(TYPES[t]) for size in (CELLS, THREADS))
        for in_lds in (False, True):
            cells, old = gpu.inout(start), gpu.out(THREADS, x.dtype)
            kernel.launch(number, in_lds, cells, x, old, grid=1, block=THREADS)
            updates = list(zip(x, old.numpy(), strict=True))
            with np.errstate(over="ignore"):
                for cell, final in enumerate(cells.numpy()):
                    own = updates[cell::CELLS]
                    assert has_order(function, start[cell], own, final), (t, code, in_lds)
