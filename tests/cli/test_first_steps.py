"""`pytest-kernels doctor` and `init`, and the tutorial."""

import re
import shutil
import sys

import pytest

from pytest_kernels.cxx.declarations import declarations

SOURCE = """
#include <hip/hip_runtime.h>
// __global__ void commented(int* y) {}
#define MAKE(name) __global__ void name(int* y) { y[threadIdx.x] = 7; }
MAKE(by_macro)
__global__ void declared_only(int* y);
using index_t = unsigned;
struct Span { const float* data; int size; };

namespace outer::inner {
template <typename T, int BlockSize, bool Negate = false, class Extra = void>
__global__ void __launch_bounds__(BlockSize)
scale(const T* __restrict__ in, T* out, float lambda, index_t count) {
  index_t i = blockIdx.x * BlockSize + threadIdx.x;
  if (i < count) out[i] = (Negate ? -lambda : lambda) * in[i];
}
}
extern "C" {
__global__ void copy(Span from, float* to) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < from.size) to[i] = from.data[i];
}
}
int main() { const char* text = "__global__ void quoted() {"; }
"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("static __global__ void a(void) {}", "a()"),
        ("namespace { __global__ LAUNCH(1, 2) void a(int x[4]) noexcept {} }", "a(int x[4])"),
        ("__global__ void a(P<int, 2> p, int n = (1 < 2)) {}", "a(P<int, 2> p, int n = (1<2))"),
        ("struct S { static __global__ void a(ns::T* t) {} };", "S::a(ns::T* t)"),
        ("template <int N, V<N> v = {}> int f(); __global__ void a() {}", "a()"),
        ("template <class A, int B = (2 > 1)> __global__ void a(A* y) {}", "a<A, B>(A* y)"),
        ("template <class T, T (*F)(T), T G(T, T) = f> __global__ void a() {}", "a<T, F, G>()"),
        ("template <V<N == 1> v, class = void, class... R> __global__ void a() {}", "a<v, _, R>()"),
    ],
)
def test_declarations(text, expected):
    assert list(map(str, declarations(text))) == [expected]


def fill(spec, body):
    spec.write_text(re.sub(r"raise NotImplementedError.*", body, spec.read_text()))


@pytest.fixture
def command(project):
    """Run `pytest-kernels`."""
    builddir = f"--kernel-builddir={project.builddir}"
    return lambda *args: project.pytester.run(
        sys.executable, "-m", "pytest_kernels", *args, builddir
    )


def test_init_lists_kernels_and_writes_a_spec_that_fails_until_it_is_filled(project, command):
    source = project.write("my src/my-kernels.hip", "")
    source.write_bytes(SOURCE.replace("\n", "\r\n").encode("utf-8-sig"))
    result = command("init", "my src/my-kernels.hip")
    assert result.outlines[:2] == [
        "my src/my-kernels.hip:12: outer::inner::scale<T, BlockSize, Negate, Extra>"
        "(const T* __restrict__ in, T* out, float lambda, index_t count)",
        "my src/my-kernels.hip:19: copy(Span from, float* to)",
    ]
    spec = project.path / "my src/my_kernels_kernelspec.py"
    unfilled = project.run("-m", "smoke")
    unfilled.assert_outcomes(failed=2, passed=1)  # the source's `main` is a `Program`
    unfilled.stdout.fnmatch_lines(["*TODO: return out, computed with numpy*"])
    fill(spec, "return lambda_ * in_")
    project.run().assert_outcomes(passed=6)

    filled = spec.read_text()
    result = command("init", "my src/my-kernels.hip", "copy")
    assert result.ret == 1
    result.stderr.fnmatch_lines(["*exists and was not overwritten*"])
    assert spec.read_text() == filled


@pytest.mark.parametrize(
    ("kernel", "body"),
    [
        ("copy", "return from_0"),
        ("by_macro", None),
        ("outer::inner::scale<double, 64, true>", "return -lambda_ * in_"),
    ],
)
def test_init_for_a_named_kernel(project, command, kernel, body):
    project.write("src/k.hip", f'#include "extra.h"{SOURCE}')
    project.write("include/extra.h", "")
    line = "init", "src/k.hip", kernel, "-o", "one_kernelspec.py", "--flags=-I include"
    assert command(*line).ret == 0
    spec = project.path / "one_kernelspec.py"
    assert str(project.path) not in spec.read_text()
    if body:
        fill(spec, body)
        project.run().assert_outcomes(passed=5)
    else:
        assert '"y": Out("n", dtype="int32")' in spec.read_text()


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["none.hip"], "No such file"),
        (["empty.hip"], "found no `__global__`"),
        (["k.hip", "cpy"], "did you mean `copy`?"),
        (["k.hip", "outer::inner::scale<Span, 1>"], "an instance that compiles"),
        (["k.hip", "--kernel-hipcc=none"], "hipcc"),
    ],
)
def test_init_that_cannot(project, command, args, words):
    project.write("k.hip", SOURCE)
    project.write("empty.hip", "")
    result = command("init", *args)
    assert result.ret == 1
    assert words in result.stderr.str()
    assert not list(project.path.glob("*.py"))


def test_doctor(command):
    result = command("doctor")
    assert result.ret == 0
    result.stdout.fnmatch_lines(
        [
            "hipcc",
            "*hipcc: *clang version*",
            "  builds for *gfx90a*",
            "amd GPUs",
            "  none: *",
            "  To use one, *",
            "emulator",
            "  built, *",
            "cache",
            "ready: *emulator as gfx90a",
            *(["ready: a CUDA kernel *emulator as sm_80"] if shutil.which("nvcc") else []),
        ]
    )


def test_doctor_with_no_hipcc(command, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("HIPCC", raising=False)
    result = command("doctor")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["hipcc", "  missing: *apt*install hipcc*", "not ready: *"])


def test_the_tutorial(project, command, manual):
    source = manual("tutorial.md", "cpp")
    project.write("reverse.hip", source)
    assert command("init", "reverse.hip").outlines[0] in manual("tutorial.md", "console", " init ")
    project.write("reverse_kernelspec.py", manual("tutorial.md", "python"))
    result = project.run("-m", "smoke")
    shown = manual("tutorial.md", "console", "race").splitlines()[1:]
    result.stdout.fnmatch_lines([line.replace("[", "[[]").replace("…", "*") for line in shown])
    project.write(
        "reverse.hip", source.replace("// Something is missing here.", "__syncthreads();")
    )
    assert project.run().ret == 0


def test_doctor_in_a_project_whose_back_end_is_absent(project, command):
    project.write("pytest.ini", "[pytest]\nkernel_backend = amd")
    result = command("doctor")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["amd GPUs", "  To use one, *", "not ready: the amd back end*"])


def test_two_folders_with_a_main_get_specs_that_can_be_collected_together(project, command):
    for folder in ("one", "two"):
        project.write(f"{folder}/main.hip", SOURCE)
        command("init", f"{folder}/main.hip")
    assert len(project.items("-m", "smoke")) == 6


def test_init_prefers_a_launcher(project, command):
    project.write(
        "k.hip",
        """
        template <class T> __global__ void twice(const T* x, T* y) {
          y[blockIdx.x] = 2 * x[blockIdx.x];
        }
        template <class T> void launch(const T* x, T* y, int n, hipStream_t on) {
          twice<<<n, 1, 0, on>>>(x, y);
        }
        """,
    )
    result = command("init", "k.hip")
    assert "k.hip:4: launcher launch<T>(const T* x, T* y, int n, hipStream_t on)" in result.outlines
    spec = project.path / "k_kernelspec.py"
    assert 'host="launch<{dtype}>",\n    args="x, y, n, stream",' in spec.read_text()
    fill(spec, "return 2 * x")
    project.run().assert_outcomes(passed=5)
