"""MFMA and WMMA, against the layouts that AMD publishes."""

import dataclasses
import itertools

import numpy as np
import pytest
from matrix_calls import FLOATS, INSTRUCTIONS, SLOT, Calls, Instruction, Layout, bits_of, float_type
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import BuildError, KernelFault, NotEmulated

GFX90A, GFX942, GFX950 = "system gfx90a", "recent gfx942", "recent gfx950"
# The same builds, run as machine code.
ISA90A, ISA942, ISA950 = (f"{variant} isa" for variant in (GFX90A, GFX942, GFX950))
GFX11, GFX12 = "recent gfx1100", "recent gfx1201"
NAMED = {name: found for names in INSTRUCTIONS.values() for name, found in names.items()}

# By blgp, from the calculator: the first lane that each quarter of the wave takes B from.
B_LANES = [
    (0, 16, 32, 48),
    (0, 16, 0, 16),
    (32, 48, 32, 48),
    (16, 32, 48, 0),
    *((first,) * 4 for first in (0, 16, 32, 48)),
]
# cbsz, abid, blgp
BROADCASTS = {
    "mfma_f32_32x32x1f32": [(1, 0, 0), (1, 1, 3)],
    "mfma_f32_16x16x4f16": [(1, 1, 0), (2, 2, 0), *((0, 0, blgp) for blgp in range(1, 8))],
    "mfma_i32_4x4x4i8": [(2, 1, 0), (4, 13, 2)],
    "mfma_f32_16x16x4f32": [(0, 0, 3)],
}
# cbsz and abid, and the set of picks that they choose
PICK_SETS = {
    "smfmac_f32_16x16x32_f16": {(0, 1): 1, (0, 3): 3, (1, 3): 0},
    "smfmac_i32_32x32x32_i8": {(0, 1): 1},
}
UNDEFINED_MODIFIERS = {
    "gfx90a": [("mfma_f32_32x32x8f16", 1, 0, 0), ("mfma_f64_4x4x4f64", 0, 0, 1)],
    "gfx942": [("mfma_f32_32x32x8f16", 0, 0, 1), ("mfma_f32_4x4x1f32", 1, 2, 0)],
}
IU = {"gfx1100": "wmma_i32_16x16x16_iu8_w32", "gfx1201": "wmma_i32_16x16x32_iu4_w32_gfx12"}
HALF = NAMED["wmma_f16_16x16x16_f16_w32"]
TIED = dataclasses.replace(HALF, name="wmma_f16_16x16x16_f16_tied_w32")
SCALED_FORMATS = ("fp8", "bf8", "fp6", "bf6", "fp4")
# size, and the formats of A and B
SCALED = [(16, 0, 1), (16, 2, 4), (16, 4, 0), (32, 1, 3), (32, 3, 0)]


def scaled(size, a, b):
    """As Composable Kernel's tests describe it: a lane has two runs of 16 bytes, or 32 elements."""
    line = "j0j1j2j3" if size == 16 else "j0j1j2j3j4"
    ks = (
        ("k4k5/k0k1k2k3k6", "k5k6/k0k1k2k3k4") if size == 16 else ("k4/k0k1k2k3k5", "k5/k0k1k2k3k4")
    )
    return Instruction(
        f"mfma_scale_f32_{size}x{size}x{2048 // size}_f8f6f4",
        Layout(line.replace("j", "i") + ks[a > 1], "bik"),
        Layout(line + ks[b > 1], "bkj"),
        NAMED["mfma_f32_16x16x4f32" if size == 16 else "mfma_f32_32x32x2f32"].d,
        (SCALED_FORMATS[a], SCALED_FORMATS[b], "f32"),
    )


def every_call(arch):
    yield from (instruction.call() for instruction in INSTRUCTIONS[arch].values())
    yield from (NAMED[name].call(*rest) for name, *rest in UNDEFINED_MODIFIERS.get(arch, ()))
    if arch in ("gfx90a", "gfx942"):
        yield from (NAMED[name].call(*row) for name, rows in BROADCASTS.items() for row in rows)
    if arch == "gfx942":
        yield from (NAMED[name].call(*row) for name, rows in PICK_SETS.items() for row in rows)
        yield from (NAMED["mfma_f64_16x16x4f64"].call(0, 0, blgp) for blgp in (1, 2, 4))
    if arch == "gfx950":
        yield from (scaled(size, a, b).call(a, b, 1, "x", 3, "y") for size, a, b in SCALED)
        yield scaled(16, 0, 1).call(0, 1, 0, 0, 0, 0)
    if arch in IU:
        yield from (NAMED[IU[arch]].call(*flags) for flags in itertools.product((0, 1), repeat=3))
    if arch == "gfx1100":
        yield from (HALF.call(1), TIED.call(0), TIED.call(1))


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    return tmp_path_factory.mktemp("matrix")


@pytest.fixture
def calls(gpu, sources):
    return Calls(gpu, sources, every_call(gpu.target.arch))


def operands(instruction):
    """Integers over their whole range. Floats so small that any order of sums is exact."""
    rng = np.random.default_rng(0)
    layouts = instruction.a, instruction.b, instruction.d
    for layout, format in zip(layouts, instruction.formats, strict=True):
        most = 4 if format in FLOATS else 1 << bits_of(format) - 1
        yield rng.integers(-most, most, layout.shape).astype(np.float64)


def held(instruction, d):
    format = instruction.formats[2]
    rounded = d.astype(FLOATS[format]) if format in FLOATS else d.astype(int).astype(np.int32)
    return rounded[instruction.d.index].astype(np.float64)


def sparsify(instruction, a):
    """Picks for `a`, and the dense matrix that the two stand for."""
    order = np.random.default_rng(1).random((*a.shape[:2], a.shape[2] // 2, 4)).argsort()
    picks = np.sort(order[..., :2]).reshape(a.shape)
    dense = np.zeros((*a.shape[:2], 2 * a.shape[2]))
    np.put_along_axis(dense, np.arange(a.shape[2]) // 2 * 4 + picks, a, axis=2)
    return picks[instruction.a.index], dense


def assert_equal(got, expected, what=""):
    np.testing.assert_array_equal(got, expected, err_msg=str(what))


@on("system gfx908", GFX90A, GFX942, GFX950, GFX11, GFX12, ISA90A, ISA942, ISA950)
def test_every_instruction(calls, gpu):
    for instruction in INSTRUCTIONS[gpu.target.arch].values():
        if instruction.is_half_used:
            continue
        a, b, c = operands(instruction)
        picks, dense = sparsify(instruction, a) if instruction.is_sparse else (a[0, :1], a)
        others = [(picks, "u2")] * instruction.is_sparse
        d = calls.multiply(instruction, instruction.call(), a, b, c, *others)
        assert_equal(d, held(instruction, dense @ b + c), instruction.name)


@on(GFX90A, GFX942, ISA90A, ISA942)
def test_broadcasts(calls):
    for name, rows in BROADCASTS.items():
        instruction = NAMED[name]
        a, b, c = operands(instruction)
        for cbsz, abid, blgp in rows:
            blocks = np.arange(len(a)) // 2**cbsz * 2**cbsz + abid
            lanes = np.add.outer(B_LANES[blgp], np.arange(16)).ravel()
            seen = np.empty_like(b)
            seen[instruction.b.index] = b[instruction.b.index][lanes]
            d = calls.multiply(instruction, instruction.call(cbsz, abid, blgp), a, b, c)
            assert_equal(d, held(instruction, a[blocks] @ seen + c), (name, cbsz, abid, blgp))


@on(GFX942, ISA942)
def test_blgp_negates_doubles(calls):
    instruction = NAMED["mfma_f64_16x16x4f64"]
    a, b, c = operands(instruction)
    for blgp, expected in {1: c - a @ b, 2: c - a @ b, 4: a @ b - c}.items():
        d = calls.multiply(instruction, instruction.call(0, 0, blgp), a, b, c)
        assert_equal(d, held(instruction, expected), blgp)


@on(GFX942, ISA942)
def test_abid_chooses_the_picks(calls):
    for name, sets in PICK_SETS.items():
        instruction = NAMED[name]
        a, b, c = operands(instruction)
        picks, dense = sparsify(instruction, a)
        for modifiers, chosen in sets.items():
            register = np.pad(picks, ((0, 0), (chosen * picks.shape[1], 0)))
            d = calls.multiply(instruction, instruction.call(*modifiers), a, b, c, (register, "u2"))
            assert_equal(d, held(instruction, dense @ b + c), (name, modifiers))


@on(GFX90A, GFX942)
def test_undefined_modifiers_are_not_guessed(calls, gpu):
    for name, *modifiers in UNDEFINED_MODIFIERS[gpu.target.arch]:
        with pytest.raises(NotEmulated, match=f"{name.rpartition('_')[2]}` with cbsz = "):
            calls.multiply(NAMED[name], NAMED[name].call(*modifiers), *operands(NAMED[name]))


@pytest.mark.parametrize(
    ("variant", "name"),
    [
        (GFX90A, "mfma_f32_16x16x32_fp8_fp8"),
        ("system gfx940", "mfma_i32_16x16x16i8"),
        (GFX950, "mfma_f32_16x16x8_xf32"),
        (GFX12, "wmma_f32_16x16x16_f16_w32"),
    ],
)
def test_an_arch_that_lacks_the_instruction_does_not_build(gpu, tmp_path, name):
    with pytest.raises(BuildError, match=name.replace("_", ".").removesuffix(".w32")):
        Calls(gpu, tmp_path, [NAMED[name].call()])


def one_product(calls, name, x, y, z=0.0):
    instruction = NAMED[name]
    a, b, c = (np.zeros_like(matrix) for matrix in operands(instruction))
    a[0, 0, 0], b[0, 0, 0], c[0, 0, 0] = x, y, z
    return calls.multiply(instruction, instruction.call(), a, b, c)[0, 0]


@on("system gfx908", GFX90A, GFX942)
def test_only_gfx90a_flushes_subnormals(calls, gpu):
    kept = gpu.target.arch != "gfx90a"
    assert one_product(calls, "mfma_f32_16x16x16f16", 2.0**-15, 2) == kept * 2.0**-14
    assert one_product(calls, "mfma_f32_16x16x16f16", 2, 2.0**-24) == kept * 2.0**-23
    assert one_product(calls, "mfma_f32_16x16x16f16", 2.0**-14, 2.0**-14) == 2.0**-28
    assert one_product(calls, "mfma_f32_16x16x4f32", 2.0**-140, 2) == 2.0**-139
    if gpu.target.arch != "gfx908":
        assert one_product(calls, "mfma_f32_4x4x4bf16_1k", 2.0**-127, 8) == kept * 2.0**-124
        assert one_product(calls, "mfma_f32_4x4x4bf16_1k", 2.0**-126, 0.5) == kept * 2.0**-127


@on(GFX942)
def test_precision(calls):
    almost_two = 2 - 2.0**-23
    assert one_product(calls, "mfma_f32_16x16x8_xf32", almost_two, 1, 2.0**-20) == (
        2 - 2.0**-10 + 2.0**-20
    )
    assert (
        one_product(calls, "mfma_f32_16x16x4f32", almost_two, almost_two, 2.0**-21 - 4) == 2.0**-46
    )
    assert one_product(calls, "mfma_f64_16x16x4f64", 1 + 2.0**-50, 2) == 2 + 2.0**-49
    assert np.isnan(one_product(calls, "mfma_f32_16x16x16f16", np.inf, 0))


@on(GFX942, GFX950, GFX12)
def test_every_8_bit_float(calls, gpu):
    arch = gpu.target.arch
    name = "wmma_f32_16x16x16_fp8_bf8_w32_gfx12" if "12" in arch else "mfma_f32_16x16x32_fp8_bf8"
    instruction, codes = NAMED[name], np.arange(256, dtype=np.uint8).reshape(16, 16)
    a, b, c = (np.zeros_like(matrix) for matrix in operands(instruction))
    for row, column in zip(codes, codes.T, strict=True):
        a[0, :, 0] = row.view(float_type("fp8", arch))
        b[0, 0, :] = column.view(float_type("bf8", arch))
        with np.errstate(invalid="ignore"):
            expected = held(instruction, a[..., :1] * b[:, :1])
        assert_equal(calls.multiply(instruction, instruction.call(), a, b, c), expected)


@on(GFX950, ISA950)
def test_block_scales(calls):
    for size, *formats in SCALED:
        instruction = scaled(size, *formats)
        a, b, c = operands(instruction)
        # Times its scale, A alone would overflow a float.
        exponents = np.random.default_rng(2).integers(5, size=(2, 64, 4))
        exponents[0] += 250
        exponents[0, 21, 1] = 255
        chosen = exponents[[0, 1], :, [1, 3]]
        scales = np.where(chosen == 255, np.nan, 2.0 ** (chosen - 127)).reshape(2, -1, size)
        a_scales, b_scales = scales.repeat(32, axis=1)
        call = instruction.call(*formats, 1, "x", 3, "y")
        d = calls.multiply(instruction, call, a, b, c, *((word, "u8") for word in exponents))
        assert_equal(d, held(instruction, (a * a_scales.T) @ (b * b_scales) + c), call)


@on(GFX950, ISA950)
def test_constant_zero_scales_mean_none(calls):
    instruction = scaled(16, 0, 1)
    a, b, c = operands(instruction)
    d = calls.multiply(instruction, instruction.call(0, 1, 0, 0, 0, 0), a, b, c)
    assert_equal(d, held(instruction, a @ b + c))


@on(GFX11, GFX12)
def test_integer_signs_and_clamp(calls, gpu):
    instruction = NAMED[IU[gpu.target.arch]]
    a, b, c = operands(instruction)
    c[0, :4], c[0, 4:8] = 2**31 - 9, -(2**31) + 9
    modulus = 1 << bits_of(instruction.formats[0])
    for flags in itertools.product((0, 1), repeat=3):
        exact = (a if flags[0] else a % modulus) @ (b if flags[1] else b % modulus) + c
        expected = exact.clip(-(2**31), 2**31 - 1) if flags[2] else exact
        d = calls.multiply(instruction, instruction.call(*flags), a, b, c)
        assert_equal(d, held(instruction, expected), flags)


def assert_undefined(calls, d, undefined, element_bytes=4):
    """Exactly these [lane, element] of `d` are undefined; a sample of them is tried."""

    def read(elements):
        wanted = elements.repeat(element_bytes, axis=1)
        wanted = np.pad(wanted, ((0, 0), (0, SLOT - wanted.shape[1])))
        return calls.copy_where(
            d, calls.gpu.inout(np.zeros(wanted.shape, np.uint8)), wanted
        ).numpy()

    places = np.flatnonzero(undefined)
    for place in places[:: len(places) // 16 + 1]:
        with pytest.raises(KernelFault) as caught:
            read(np.arange(undefined.size).reshape(undefined.shape) == place)
        assert caught.value.kind == "uninitialized"
    return read(~undefined)


@on(GFX11)
def test_half_of_each_register(calls):
    for instruction, half in itertools.product((HALF, TIED), (0, 1)):
        a, b, c = operands(instruction)
        expected = held(instruction, a @ b + c)
        is_other = np.broadcast_to(np.arange(16) % 2 != half, expected.shape)
        data = calls.pack(instruction, a, b, c)
        data[2].view(np.float16)[:, :16][is_other] = 99
        expected[is_other] = 99 if instruction is TIED else 0
        d = calls.launch(instruction.call(half), data)
        got = assert_undefined(calls, d, is_other & (instruction is HALF), element_bytes=2)
        assert_equal(got.view(np.float16)[:, :16], expected, (instruction.name, half))


@on(GFX11)
def test_gfx11_bf16_results(calls):
    instruction = NAMED["wmma_bf16_16x16x16_bf16_w32"]
    a, b, c = operands(instruction)
    d = calls.launch(instruction.call(), calls.pack(instruction, a, 9 * b, c))
    got = assert_undefined(calls, d, np.tile([False, True], (32, 8)), element_bytes=2)
    expected = held(instruction, a @ (9 * b) + c)
    assert_equal(got.view(FLOATS["bf16"])[:, :16:2].astype(float), expected[:, ::2])


@on(GFX11)
def test_gfx11_needs_both_copies_of_an_operand(calls):
    instruction = NAMED["wmma_f32_16x16x16_f16_w32"]
    a, b, c = operands(instruction)
    for operand, lane in itertools.product((0, 1), (2, 3, 18, 19)):
        data = calls.pack(instruction, a, b, c)
        data[operand, lane, 7] ^= 1
        d = calls.launch(instruction.call(), data)
        with pytest.raises(KernelFault, match="WMMA operand that differs between the halves"):
            d.numpy()
        # Only that row of A, or that column of B, is spoilt.
        assert_undefined(calls, d, instruction.d.index[1 + operand] == lane % 16, 4)


def launch_with_holes(calls, instruction, matrices, holes, *others):
    """Nothing has written the elements of A, B and C that `holes` marks."""
    data = calls.pack(instruction, *matrices, *others)
    written = np.ones(data.shape, bool)
    for n, layout in enumerate((instruction.a, instruction.b, instruction.d)):
        marks = holes[n][layout.index].repeat(bits_of(instruction.formats[n]) // 8, axis=1)
        written[n, :, : marks.shape[1]] = ~marks
    partial = calls.copy_where(data, calls.gpu.out(data.shape, "uint8"), written)
    return calls.launch(instruction.call(), partial)


@pytest.mark.parametrize(
    ("variant", "name"),
    [
        (GFX90A, "mfma_f32_32x32x8f16"),
        (GFX90A, "mfma_f32_4x4x4f16"),
        (GFX90A, "mfma_f64_16x16x4f64"),
        (GFX90A, "mfma_i32_16x16x16i8"),
        (GFX942, "smfmac_f32_16x16x32_f16"),
        (GFX11, "wmma_f32_16x16x16_f16_w32"),
    ],
)
def test_an_undefined_element_reaches_only_its_own_results(calls, name):
    instruction = NAMED[name]
    a, b, c = operands(instruction)
    a[0, :2], b[0, :, :2] = 0, 0
    holes = [np.zeros(matrix.shape, bool) for matrix in (a, b, c)]
    holes[0][0, 3, 1] = holes[1][0, 2, 3] = holes[2][-1, 2, 2] = True
    # Zero times an undefined float may be NaN, and a sparse A reads only what it picks.
    is_float = instruction.formats[0] in FLOATS
    reads, others, a_holes = (a != 0) | holes[0] | is_float, [], holes[0]
    if instruction.is_sparse:
        picks, reads = sparsify(instruction, reads)
        others, a_holes = [(picks, "u2")], sparsify(instruction, a_holes)[1]
    spoilt = a_holes @ ((b != 0) | is_float) + reads @ holes[1] + holes[2]
    d = launch_with_holes(calls, instruction, (a, b, c), holes, *others)
    assert_undefined(
        calls, d, spoilt[instruction.d.index] > 0, bits_of(instruction.formats[2]) // 8
    )


@on(GFX90A)
def test_a_missing_lane_is_undefined(calls):
    instruction = NAMED["mfma_f32_4x4x1f32"]
    a, b, c = operands(instruction)
    d = calls.launch(instruction.call(), calls.pack(instruction, a, b, c), threads=31)
    spoilt = np.zeros((64, 4), bool)
    spoilt[28:31, 3] = True
    got = assert_undefined(calls, d, spoilt).view(np.float32)
    assert_equal(got[:28, :4], held(instruction, a @ b + c)[:28])
