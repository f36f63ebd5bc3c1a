"""Counters and resources, against figures worked out by hand or by the compiler."""

import re
import subprocess

import pytest

from pytest_kernels.device.archs import modelled_target, vendor_of
from pytest_kernels.device.occupancy import occupancy


@pytest.fixture
def measure(tests, report):
    def measure(text, *args):
        tests(text)
        cases = report(*args)["cases"]
        assert {case["verdict"] for case in cases} == {"passed"}, cases
        return [case["measurements"] for case in cases]

    return measure


@pytest.mark.parametrize("arch", ["gfx90a", "gfx1030"])
def test_a_transpose_with_and_without_padding(measure, arch):
    bare, padded = measure(
        """
        @pytest.mark.parametrize("pad", [0, 1])
        def test(gpu, pad):
            x, y = np.ones((32, 32), "f4"), gpu.out((32, 32), "fp32")
            gpu.kernel(SOURCE, f"transpose<{pad}>").launch(x, y, grid=1, block=(32, 32))
        """,
        f"--kernel-arch={arch}",
    )
    # Each of 32 columns lies in one bank, and so takes 31 cycles more.
    assert (bare["bank_conflicts"], padded["bank_conflicts"]) == (32 * 31, 0)
    assert (bare["lds_bytes"], padded["lds_bytes"]) == (32 * 32 * 4, 32 * 33 * 4)
    for each in (bare, padded):
        assert (each["global_bytes"], each["transactions"]) == (2 * 4096, 2 * 4096 / 64)
        assert each["coalescing"] == each["lane_utilization"] == 1
    (worst,) = bare["worst_lines"]["bank_conflicts"]
    assert (worst["line"], worst["count"]) == (8, 992)


def test_coalescing(measure):
    measured = measure("""
        @pytest.mark.parametrize("stride", [0, 1, 2, 16, 17])
        def test(gpu, stride):
            gather(gpu, 128, stride)
    """)
    # Two waves. Each stores 256 bytes in 4 transactions.
    assert [each["transactions"] / 2 - 4 for each in measured] == [1, 4, 8, 64, 64]
    assert [each["global_bytes"] / 2 - 256 for each in measured] == [4, 256, 256, 256, 256]
    assert [each["coalescing"] for each in measured] == pytest.approx(
        [1, 1, 8 / 12, 8 / 68, 8 / 68]
    )


def test_bank_conflicts_by_width(measure):
    measured = measure("""
        lane = np.arange(64, dtype="i4")

        @pytest.mark.parametrize(("words", "index"), [
            (1, lane), (1, 0 * lane), (1, 2 * lane), (1, 4 * lane), (1, 3 * lane),
            (1, lane % 2 * 32), (2, lane), (2, 2 * lane), (4, lane), (4, 2 * lane),
            # Lanes 0-3 are served with 20-23, and not with 4-7.
            (4, np.where(lane == 20, 8, lane)),
            (4, np.where(lane < 4, lane, np.where(lane < 8, lane + 4, 4))),
        ])
        def test(gpu, words, index):
            y = gpu.out(64 * words, "int32")
            gpu.kernel(SOURCE, f"pick<{words}>").launch(index, y, grid=1, block=64)
    """)
    assert [each["bank_conflicts"] for each in measured] == [0, 0, 2, 6, 0, 2, 0, 4, 0, 8, 1, 0]


def test_gfx950_has_64_banks(measure, recent_hipcc):
    measured = measure(
        """
        lane = np.arange(64, dtype="i4")

        @pytest.mark.parametrize(("words", "index"), [
            (1, lane), (1, lane % 2 * 32), (1, lane % 2 * 64), (1, 2 * lane), (2, lane), (4, lane),
            # Lane 0 is served with lane 12, and not with lane 4.
            (4, 16 * (lane == 12)), (4, np.where(lane == 4, 16, np.where(lane == 0, 0, 1))),
        ])
        def test(gpu, words, index):
            y = gpu.out(64 * words, "int32")
            gpu.kernel(SOURCE, f"pick<{words}>").launch(index.astype("i4"), y, grid=1, block=64)
        """,
        "--kernel-arch=gfx950",
        f"--kernel-hipcc={recent_hipcc}",
    )
    assert [each["bank_conflicts"] for each in measured] == [0, 0, 1, 1, 0, 0, 1, 0]


def test_instructions_and_lanes(measure):
    short, long, half = measure("""
        @pytest.mark.parametrize(("steps", "lanes"), [(1000, 64), (2000, 64), (2000, 16)])
        def test(gpu, steps, lanes):
            chain(gpu, steps, lanes)
    """)
    # A step is a multiplication, an addition, and the loop's increment, test and branch.
    assert long["instructions"] - short["instructions"] == 5 * 1000
    assert half["instructions"] == long["instructions"]
    assert (long["lane_utilization"], round(half["lane_utilization"], 2)) == (1, 0.25)
    assert "value * 0.5f" in half["worst_lines"]["lane_utilization"][0]["text"]


def test_matrix_instructions_and_several_launches(measure):
    (measured,) = measure("""
        def test(gpu):
            for steps in (3, 10):
                y = gpu.out(128, "fp32")
                gpu.kernel(SOURCE, "multiply").launch(y, steps, grid=1, block=128)
            chain(gpu)
    """)
    assert measured["mfma"] == 2 * (3 + 10)
    assert [kernel["entry"] for kernel in measured["kernels"]] == ["multiply", "chain"]
    assert measured["vgprs"] == max(kernel["vgprs"] for kernel in measured["kernels"])


def test_replays_are_not_counted_and_counts_repeat(measure):
    text = """
        def test(gpu):
            counter = gpu.inout(np.zeros(1, "i4"))
            gpu.kernel(SOURCE, "ticket").launch(counter, gpu.out(4, "int32"), grid=4, block=1)
    """
    (measured,) = measure(text)
    assert measured["transactions"] == 4 * 2 + 2
    assert measure(text, "-n2") == [measured]


@pytest.mark.parametrize(
    ("arch", "lds_bytes", "blocks"),
    [
        # Each is the most LDS with which that many blocks fit. One byte more takes another granule.
        ("gfx90a", 25 * 512, 5),
        ("gfx950", 42 * 1280, 3),
        ("gfx1010", 51 * 512, 5),
        ("gfx1030", 25 * 1024, 5),
        ("gfx1201", 25 * 1024, 5),
        ("sm_75", 51 * 256, 5),
        ("sm_90", 356 * 128, 5),
    ],
)
def test_occupancy_counts_whole_granules_of_lds(arch, lds_bytes, blocks):
    target = modelled_target(arch, vendor_of(arch))
    threads = 4 * target.wave_size
    assert occupancy(target, threads, 16, 16, lds_bytes) == blocks
    assert occupancy(target, threads, 16, 16, lds_bytes + 1) == blocks - 1


def test_generic_targets_run_and_keep_their_baselines(project, tests, recent_hipcc):
    tests("""
        def test(gpu):
            chain(gpu)
            if gpu.target.arch == "gfx12-generic":
                with pytest.raises(KernelFault, match="65,?536"):
                    y = gpu.out(64, "fp32")
                    gpu.kernel(SOURCE, "chain").launch(y, 1, 0, grid=(1, 65537), block=64)
    """)
    hipcc, arch = f"--kernel-hipcc={recent_hipcc}", "--kernel-arch=gfx9-4-generic"
    project.run(hipcc, f"{arch},gfx12-generic", "--kernel-save=b.json").assert_outcomes(passed=2)
    project.run(hipcc, arch, "--kernel-compare=b.json").stdout.fnmatch_lines(["*1 case in the*"])


@pytest.mark.parametrize(
    "variant",
    [
        *"gfx908 gfx90a gfx942 gfx1010 gfx1030 gfx1100 gfx1102".split(),
        *"gfx90c gfx950 gfx1013 gfx1036 gfx1152 gfx1153".split(),
        *(f"gfx{family}-generic" for family in ("9", "9-4", "10-1", "10-3", "11", "12")),
        *(f"{arch} -mwavefrontsize64" for arch in ("gfx1010", "gfx1030", "gfx1100")),
    ],
)
def test_occupancy_agrees_with_the_compiler(recent_hipcc, tmp_path, variant):
    arch, *flags = variant.split()
    target = modelled_target(arch).compiled_with(flags)
    # The compiler does not count whole blocks, so these are of one wave.
    wave = target.wave_size
    shapes = [(v, s, wave, 0) for v in (23, 40, 64, 72, 96, 130, 200, 255) for s in (30, 90, 101)]
    shapes += [(20, 30, threads, lds) for threads in (256, 512) for lds in (9000, 20_000, 40_000)]
    (tmp_path / "k.ll").write_text(
        "\n".join(
            f"@lds{i} = addrspace(3) global [{lds} x i8] poison\n"
            f'define amdgpu_kernel void @k{i}() "amdgpu-flat-work-group-size"="{size},{size}" {{\n'
            f'call void asm sideeffect "", "v,~{{v{v}}},~{{s{s}}}"(ptr addrspace(3) @lds{i})\n'
            "ret void\n}"
            for i, (v, s, size, lds) in enumerate(shapes)
        )
    )
    said = subprocess.run([recent_hipcc, "--version"], capture_output=True, text=True).stdout
    clang = re.search(r"InstalledDir: (.*)", said)[1] + "/clang"
    line = [clang, "-target", "amdgcn-amd-amdhsa", f"-mcpu={arch}", "-nogpulib", *flags]
    assembly = subprocess.check_output([*line, "-S", "k.ll", "-o-"], cwd=tmp_path, text=True)
    names = "NumVGPRsForWavesPerEU", "NumSGPRsForWavesPerEU", "Occupancy"
    figures = [map(int, re.findall(rf"; {name}: (\d+)", assembly)) for name in names]
    for (_, _, threads, lds), vgprs, sgprs, expected in zip(shapes, *figures, strict=True):
        assert occupancy(target, threads, vgprs, sgprs, lds) == expected
