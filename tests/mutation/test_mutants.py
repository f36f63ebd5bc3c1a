"""The kinds of mutant, and the instrumented text that holds them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_kernels.build.compilers.vendors import toolchains
from pytest_kernels.device.instance import Request
from pytest_kernels.findings import BuildError, KernelFault, NotEmulated, SpecError
from pytest_kernels.mutation import instrument
from pytest_kernels.mutation.builder import EditingBuilder, Edits
from pytest_kernels.mutation.discovery import FunctionMutants, distinct
from pytest_kernels.mutation.ir_digest import ir_digest
from pytest_kernels.mutation.marks import read_marks
from pytest_kernels.mutation.mutant import Form, Mutant, Probe, Site, SourceFile, Status
from pytest_kernels.mutation.operators import KINDS
from pytest_kernels.mutation.worker import Baseline, Ending, KernelDigest, Plan, Trial, Worker

SOURCE = """
#define SYNC() do { __syncthreads(); } while (0)
#define LIMIT 64
constexpr __device__ int halved(int v) { return v / 2; }
template <int Rows, int Cols>
__global__ void all(const float* x, float* y, int* flag, int n, int ldx) {
  const int size = halved(Rows * 2);
  __shared__ float staged[size];
  static_assert(Cols > 1, "");
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= LIMIT) return;
  float sum = 0;
#pragma unroll
  for (int c = 0; c < Cols; ++c) sum += i < n && c < ldx ? x[i * ldx + c] : 0.f;
  if constexpr (Rows > 2) staged[i] = fmaxf(__shfl_down(sum, 1), -INFINITY);
  SYNC();
  assert(n > 0);
  __threadfence();
  if (not i and n > 7) staged[1] = 0;
  y[atomicAdd(flag, 1)] = staged[0];
}
"""
EXPECTED = {
    "bound": ["if (i > LIMIT)", "i <= n &&", "i < n - 1 &&"],
    "guard": ["if (false) return;", "sum += c < ldx ?", "sum += i < n ?", "sum += true ?"],
    "barrier": ["  ;"],
    "fence": ["  ;", "__threadfence_block();"],
    "atomic": ["y[[](auto* p, auto v) { auto old = *p; *p = old + v; return old; }(flag, 1)]"],
    "axis": ["+ threadIdx.y;"],
    "size": ["x[i * n + c]", "c < Rows;", "* gridDim.x"],
    "operator": ["(blockIdx.x + blockDim.x) + threadIdx.x", "fminf(", "--c", "return v * 2;"],
    "constant": ["float sum = 1;", ": 1.0f;", "(sum, 1), 0.f)"],
    "statement": ["(Rows > 2) ;"],
    "accumulator": ["sum = float(_Float16(sum + (i < n && c < ldx ? x[i * ldx + c] : 0.f)));"],
    "shuffle": ["__shfl_down(sum, 1, warpSize / 2)", "__shfl_up(sum, 1)"],
}


def test_every_kind_is_made_and_the_schemata_compile(tmp_path, shared_builddir):
    path = tmp_path.resolve() / "all.hip"
    path.write_text(SOURCE)
    file, request = SourceFile.read(path), Request(path, "all<64, 4>", "gfx90a", path.parent)
    builder = EditingBuilder(shared_builddir, *toolchains(None, None))
    functions = builder.device_functions(request)
    mutants = distinct(
        [m for each in functions for m in FunctionMutants(each, lambda _: file, False, False)]
    )
    assert {*EXPECTED} == {*KINDS}
    for kind, texts in EXPECTED.items():
        lines = [each.changed_lines()[1] for each in mutants if each.kind == kind]
        assert not [text for text in texts if not any(text in line for line in lines)]
    spelt = [line for each in mutants if "staged[1] = 0" in (line := each.changed_lines()[1])]
    for text in ("(n > 7)", "(not i)", "(not i || n > 7)", "(i and n > 7)", "(not i and n > 8)"):
        assert f"  if {text} staged[1] = 0;" in map(str.rstrip, spelt)
    assert not [line for line in spelt if "7 + 1" in line]
    assert not [each for each in mutants if "assert" in each.changed_lines()[0]]
    # A `constexpr` function needs real builds, since the compiler may evaluate it.
    assert {each.lines.start for each in mutants if not instrument.can_switch(each)} == {4}

    switched = dict(enumerate(filter(instrument.can_switch, mutants), 1))
    builder.edits = Edits({path: instrument.with_mutants(file, switched).text})
    assert builder.get(request).resources.lds_bytes == 64 * 4

    # An error in one alternative is traced to that mutant alone.
    number, mutant = next((n, m) for n, m in switched.items() if m.kind == "size")
    switched[number] = Mutant(**{**vars(mutant), "replacement": "undeclared"})
    written = instrument.with_mutants(file, switched)
    builder.edits = Edits({path: written.text})
    with pytest.raises(BuildError) as caught:
        builder.get(request)
    line, column = str(caught.value).partition("all.hip:")[2].split(":")[:2]
    assert written.causes(int(line), int(column)) == {number}
    builder.close()


@given(st.text("ab \n", min_size=8, max_size=8), st.sets(st.sampled_from(range(7))))
def test_probes_nest_and_keep_every_line(text, chosen):
    spans = [(0, 8), (0, 4), (4, 8), (0, 2), (2, 4), (5, 6), (6, 8)]
    file = SourceFile(None, text)
    probes = {n: Probe(file, Site(*spans[n], Form.VALUE)) for n in chosen}
    body = instrument.with_probes(file, probes, len(spans)).body.text
    for number in chosen:
        body = body.replace(f"PYTEST_KERNELS_PROBE({number}, (true)), ", str(number))
    found, opened, plain = {}, [], ""
    for character in body.replace("(", ""):
        if character.isdigit():
            opened.append((int(character), len(plain)))
        elif character == ")":
            number, start = opened.pop()
            found[number] = start, len(plain)
        else:
            plain += character
    assert (plain, found) == (text, {n: spans[n] for n in chosen})


class FakeSuite:
    names = ("first", "second")

    def __init__(self, errors):
        self.errors, self.builder = errors, self

    def run(self, test):
        return Ending(not self.errors[test], self.errors[test])

    def expect(self, edits, requests):
        pass


@pytest.mark.parametrize(
    ("errors", "status"),
    [
        ([NotEmulated("no"), None], Status.NO_VERDICT),
        ([NotEmulated("no"), KernelFault("race", "race")], Status.KILLED),
        ([BuildError("no"), KernelFault("race", "race")], Status.COMPILE_ERROR),
    ],
)
def test_only_a_failure_of_the_kernel_kills(errors, status):
    worker, kernels = Worker(FakeSuite(errors)), frozenset([KernelDigest("k", "ir", "")])
    baselines = {n: Baseline(True, None, n, {}, kernels, set(), set()) for n in range(2)}
    worker.follow(Plan(baselines, Edits({}), set()))
    mutant = Mutant(SourceFile(None, "a"), "size", 0, 1, "b", None, None)
    assert worker.judge(Trial(1, mutant, [0, 1])).status is status


IR = """
@table = addrspace(4) constant i32 7
define void @k(i32 %n) #0 !dbg !3 {
entry:
  %sum = add i32 %n, 1, !dbg !4
  call void @f(i32 %sum, ptr addrspace(4) @table)
  ret void
}
define void @f(i32 %a, ptr addrspace(4) %p) {
  call void asm "s_nop 0; s_nop 1", ""()
  ret void
}
define void @other() {
  unreachable
}
attributes #0 = { nounwind }
"""
PTX = """
.target sm_80
.visible .entry k(.param .u32 k_param_0)
{
\t.reg .b32 %r<3>;
\t.loc 1 2 3
\tld.param.u32 %r1, [k_param_0];
\t{
}

\tadd.s32 %r2, %r1, 1;
}
.visible .entry other()
{
\ttrap;
}
"""


@pytest.mark.parametrize(
    ("text", "old", "new", "is_same"),
    [
        *((IR, old, new, True) for old, new in [("%sum", "%x"), ("!4", "!9"), ("#0", "#5")]),
        (IR, "unreachable", "ret void", True),
        *((IR, old, "2", False) for old in ["1,", "7", '1"']),
        (IR, "(i32 %sum", "(i32 %n", False),
        *((PTX, old, new, True) for old, new in [("%r2", "%r7"), ("2 3", "4 5"), ("trap", "ret")]),
        (PTX, "%r1, 1;", "%r1, 2;", False),
        (PTX, "%r2, %r1", "%r2, %r2", False),
    ],
)
def test_only_code_counts_in_a_digest(text, old, new, is_same):
    before, after = (ir_digest(each.encode(), "k") for each in (text, text.replace(old, new)))
    assert (before == after) is is_same


@pytest.mark.parametrize(
    ("comment", "message"),
    [
        ("equivalent", "a.hip:1: write this comment as `// mutate: equivalent: REASON`"),
        ("equivalent bound:", "a.hip:1: write this comment as"),
        ("equivalent bounds: why", "`bounds` is not a kind of mutant; did you mean `bound`?"),
    ],
)
def test_a_mark_needs_a_reason_and_known_kinds(comment, message):
    with pytest.raises(SpecError) as caught:
        list(read_marks(SourceFile(None, f"f();  // mutate: {comment}"), "a.hip", KINDS))
    assert message in str(caught.value)


def test_only_a_comment_is_a_mark():
    text = """puts("// mutate: no mark");
        /* mutate: equivalent: it takes
           two lines */
        #pragma unroll
        /* another comment */
        f();  // mutate: equivalent: here"""
    marks = read_marks(SourceFile(None, text), "a.hip", KINDS)
    assert [(mark.comment_line, mark.line, mark.reason) for mark in marks] == [
        (2, 6, "it takes two lines"),
        (6, 6, "here"),
    ]
