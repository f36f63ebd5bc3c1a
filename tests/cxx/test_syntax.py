"""Both compilers give the same syntax tree for the same text."""

import pytest

from pytest_kernels.build.builder import Builder
from pytest_kernels.build.compilers.vendors import toolchains
from pytest_kernels.cxx.syntax import Kind
from pytest_kernels.device.instance import Request

HEADER = """\
#pragma once
#define HD __host__ __device__
#define TWO (1 + 1)
#define EACH(i, n) for (int i = 0; i < n; ++i)
#define MAX(a, b) ((a) > (b) ? (a) : (b))
template <class T> HD T unused(T x) {  // é
  if constexpr (sizeof(T) == 1) return x; else return -x;
}
constexpr int twice(int n) { return n * TWO; }
"""
SOURCE = """\
#include <hip/hip_runtime.h>
#include <vector>
#include "my header.h"
struct Pair {
  int a;
  __device__ Pair(int x) : a(x + 1) {}
};
__global__ void k(int* y, int n) {
  __shared__ int tile[4];
#pragma unroll
  for (int i = 0; i < 4; i++) tile[i] = MAX(i,
                                            n) - 1;
#if 0
  dead(;
#endif
  EACH(j, n) y[j] += tile[j];
  switch (n) { case 1: case 2: break; default: asm volatile("" ::: "memory"); }
  auto f = [&](int z) { return z && threadIdx.x; };
  do n--; while (f(n));
}
void host(int* y) {
  std::vector<int> v;
  auto g = [=] __device__(int i) { y[i] = 0; };
  k<<<1, 1>>>(y, 2);
}
"""


@pytest.mark.parametrize("arch", ["gfx90a", "sm_80"])
def test_the_tree_is_of_the_text_as_it_is_written(tmp_path, shared_builddir, arch):
    for name, text in {"my header.h": HEADER, "k.hip": SOURCE}.items():
        (tmp_path / name).write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    wanted = Request(tmp_path / "k.hip", "k", arch, tmp_path)
    builder = Builder(shared_builddir, *toolchains(None, None), checks=False)
    functions = builder.device_functions(wanted)

    def text(node):
        return " ".join((tmp_path / node.file).read_bytes()[node.start : node.end].decode().split())

    # Only clang marks a constexpr function as the host's too.
    assert [(f.name, f.file, f.line, set(f.qualifiers) - {"host"}) for f in functions] == [
        ("unused", "my header.h", 6, set()),
        ("twice", "my header.h", 9, {"implicit", "constexpr"}),
        ("Pair", "k.hip", 6, set()),
        ("k", "k.hip", 8, {"kernel"}),
        ("", "k.hip", 23, set()),
    ]
    assert ["host" in functions[n].qualifiers for n in (0, 2, 3)] == [True, False, False]
    (choice,) = functions[0].child("body").children
    assert choice.qualifiers == ("constexpr",)
    assert [(each.role, text(each)) for each in choice.children] == [
        ("condition", "sizeof(T) == 1"),
        ("then", "return x;"),
        ("else", "return -x;"),
    ]
    statements = functions[3].child("body").children
    assert [(each.kind, each.line, text(each)) for each in statements] == [
        (Kind.DECLARATION, 9, "__shared__ int tile[4];"),
        (Kind.FOR, 11, "#pragma unroll for (int i = 0; i < 4; i++) tile[i] = MAX(i, n) - 1;"),
        (Kind.FOR, 16, "EACH(j, n) y[j] += tile[j];"),
        (Kind.SWITCH, 17, SOURCE.splitlines()[16].strip()),
        (Kind.DECLARATION, 18, "auto f = [&](int z) { return z && threadIdx.x; };"),
        (Kind.DO, 19, "do n--; while (f(n));"),
    ]
    labelled = [each.kind for each in statements[3].child("body").children]
    assert labelled == [Kind.CASE, Kind.CASE, Kind.BREAK, Kind.CASE, Kind.ASM]
    nodes = [node for function in functions for node in function.walk()]
    written = [node for node in nodes if node.operator_at >= 0]
    assert " ".join(node.operator for node in written) == "== - * + < ++ = - += && -- ="
    for node in written:
        assert (
            (tmp_path / node.file).read_bytes().startswith(node.operator.encode(), node.operator_at)
        )
    assert [(node.name, text(node)) for node in nodes if node.kind is Kind.MEMBER] == [
        ("x", "threadIdx.x")
    ]
    no_compiler = Builder(
        shared_builddir, *toolchains("absent", "absent"), compiles=False, checks=False
    )
    assert no_compiler.device_functions(wanted) == functions
