"""Tensor cores, and the instructions that move their operands. Each block is one warp."""

import itertools
import re

import numpy as np

from hardware.forms import Form, spellings
from hardware.operands import Kind

BITS = dict(f64=64, f32=32, tf32=32, s32=32, f16=16, bf16=16, e4m3=8, e5m2=8)
BITS |= dict(s8=8, u8=8, s4=4, u4=4, b1=1)
EXPONENT_BITS = dict(f64=11, f32=8, tf32=8, bf16=8, f16=5, e5m2=5, e4m3=4)
# One edge value would decide a whole row of sums, so each mixture has its own form.
MIXTURES = ("ordinary", "wide", "tiny", "huge", "zeros")


def _random_bits(rng, count, bits):
    return rng.randint(0, 1 << bits, count, dtype=np.uint64)


def _floats(rng, count, type_, mixture, is_factor):
    width = BITS[type_] - 1 - EXPONENT_BITS[type_]
    top = (1 << EXPONENT_BITS[type_]) - 1
    bias, reach = top // 2, 2 if is_factor else 1
    spans = dict(
        ordinary=(bias - 3, bias + 2),
        wide=(bias - 12, bias + 5),
        tiny=(bias - bias // reach - 9, bias - bias // reach + 1),
        huge=(bias + bias // reach - 4, bias + bias // reach),
        zeros=(-top // 2, top - 1),
    )
    low, high = spans[mixture]
    exponent = rng.randint(low, high + 1, count).clip(0, top - 1).astype("u8")
    magnitude = exponent << np.uint64(width) | _random_bits(rng, count, width)
    if mixture == "huge":
        specials = np.array(
            [top << width] * 3 + [(top + 1 << width) - 1, top << width | 1, 0], "u8"
        )
        magnitude = np.where(rng.randint(0, 64, count), magnitude, rng.choice(specials, count))
    zeros = dict(wide=0.1, tiny=0.1, zeros=0.7).get(mixture, 0)
    magnitude = np.where(rng.uniform(size=count) < zeros, np.uint64(0), magnitude)
    return magnitude | _random_bits(rng, count, 1) << np.uint64(BITS[type_] - 1)


def _register(type_, mixture, is_factor=True):
    def element(rng, count):
        if type_ in EXPONENT_BITS:
            return _floats(rng, count, type_, mixture, is_factor)
        if type_ != "s32":
            return _random_bits(rng, count, BITS[type_])
        # Most sums start near a limit, so that some pass it, and some pass it and come back.
        distance = _random_bits(rng, count, 19) >> rng.randint(0, 14, count).astype("u8")
        return distance ^ rng.choice(np.array([0, 2**31 - 1, 2**31], "u8"), count)

    def random(rng, count):
        places = range(0, max(BITS[type_], 32), BITS[type_])
        return sum(element(rng, count) << np.uint64(at) for at in places)

    return Kind("b64" if type_ == "f64" else "b32", random)


def _metadata(type_):
    choices = np.array([4, 14] if type_ == "tf32" else [4, 8, 9, 12, 13, 14], "u8")
    return Kind(
        "b32", lambda rng, n: sum(rng.choice(choices, n) << np.uint64(at) for at in range(0, 32, 4))
    )


def _vector(letter, start, count):
    return "{" + ", ".join(f"{letter}{start + n}" for n in range(count)) + "}"


def _shape(name):
    return map(int, re.search(r"m(\d+)n(\d+)k(\d+)", name).groups())


def _count(type_, elements):
    return elements * min(BITS[type_], 32) // 1024


def _product(name, mixture, selector):
    types = [part for part in name.split(".") if part in BITS]
    d, a, b, c = types if len(types) == 4 else (types[0], "f16", "f16", types[1])
    m, n, k = _shape(name)
    copies = 4 if (m, k, a) == (8, 4, "f16") else 1
    sizes = m * n, m * k // (1 if selector is None else 2), n * k, m * n
    counts = [_count(type_, copies * size) for type_, size in zip((d, a, b, c), sizes, strict=True)]
    if name.startswith("wmma") and a == "f16":
        counts[1:3] = 8, 8
    kinds, vectors = [], [_vector("d", 0, counts[0])]
    for type_, count, is_factor in zip((a, b, c), counts[1:], (True, True, False), strict=True):
        vectors.append(_vector("a", len(kinds), count))
        kinds += [_register(type_, mixture, is_factor)] * count
    if selector is not None:
        vectors += [f"a{len(kinds)}", str(selector)]
        kinds.append(_metadata(a))
    results = (d if d == "f64" else "b32",) * counts[0]
    text = f"{name} {', '.join(vectors)};"
    nans = 0 if d == "f64" else None
    return Form(text, results, tuple(kinds), open_nans=nans, cases=256, block=32, note=mixture)


def products(pattern, mixtures=MIXTURES, selectors=(None,)):
    """Sparse forms take the selectors in turn."""
    turns = itertools.cycle(selectors)
    return [
        _product(name, mixture, next(turns)) for name in spellings(pattern) for mixture in mixtures
    ]


MMA, WMMA, ONE = "mma.sync.aligned", "wmma.mma.sync.aligned", ("ordinary",)
SPARSE, SHAPES = "mma.sp::ordered_metadata.sync.aligned", "{m16n16k16,m32n8k16,m8n32k16}"
FORMS = [
    *products(
        f"{MMA}.m16n8k{{8,16}}.row.col.{{f32.f16.f16.f32,f16.f16.f16.f16,f32.bf16.bf16.f32}}"
    ),
    *products(f"{MMA}.m16n8k{{4,8}}.row.col.f32.tf32.tf32.f32"),
    *products(f"{MMA}.m16n8k32.row.col.{{f32.e4m3.e5m2.f32,f16.e5m2.e4m3.f16}}"),
    *products(f"{MMA}.m16n8k{{16,32}}.row.col.{{f32.e4m3.e4m3.f32,f16.e5m2.e5m2.f16}}", ["wide"]),
    *products(
        f"{MMA}.m8n8k4.{{row.col,col.row}}.{{f32.f16.f16.f32,f16.f16.f16.f16}}", MIXTURES[1:]
    ),
    *products(f"{MMA}.m8n8k4.{{row,col}}.{{row,col}}.f32.f16.f16.f16", ["wide"]),
    *products(f"{MMA}.{{m8n8k4,m16n8k16}}.row.col.f64.f64.f64.f64"),
    *products(f"{MMA}.{{m16n8k4,m16n8k8}}.row.col.f64.f64.f64.f64{{,.rz,.rm,.rp}}", ONE),
    *products(
        f"{MMA}.{{m8n8k16,m16n8k16,m16n8k32}}.row.col{{,.satfinite}}.s32.{{s8.s8,u8.s8,u8.u8}}.s32",
        ONE,
    ),
    *products(
        f"{MMA}.{{m8n8k32,m16n8k32,m16n8k64}}.row.col{{,.satfinite}}.s32.{{s4.s4,s4.u4,u4.u4}}.s32",
        ONE,
    ),
    *products(
        f"{MMA}.{{m8n8k128,m16n8k128,m16n8k256}}.row.col.s32.b1.b1.s32.{{xor,and}}.popc", ONE
    ),
    *products(
        f"{SPARSE}.m16n8k16.row.col.{{f32.f16.f16.f32,f32.bf16.bf16.f32}}", MIXTURES, range(4)
    ),
    *products(f"{SPARSE}.m16n8k32.row.col.{{f32.f16.f16.f32,f16.f16.f16.f16}}", MIXTURES, range(2)),
    *products(f"{SPARSE}.m16n8k8.row.col.f32.tf32.tf32.f32", MIXTURES, range(4)),
    *products(f"{SPARSE}.m16n8k16.row.col.f32.tf32.tf32.f32", MIXTURES, range(2)),
    *products(f"{SPARSE}.m16n8k64.row.col.f32.e4m3.e5m2.f32", MIXTURES, [0]),
    *products(
        f"{SPARSE}.{{m16n8k32.row.col.s32.s8.u8,m16n8k64.row.col.s32.s4.u4}}.s32{{,.satfinite}}",
        ONE,
        range(2),
    ),
    *products(
        f"{SPARSE}.{{m16n8k64.row.col.s32.u8.s8,m16n8k128.row.col.s32.u4.s4}}.s32{{,.satfinite}}",
        ONE,
        [0],
    ),
    *products("mma.sp.sync.aligned.m16n8k32.row.col.f32.bf16.bf16.f32", ONE, [1]),
    *products(
        f"{WMMA}.row.col.{SHAPES}.{{f32.f32,f16.f16,f32.f16,f16.f32,f32.bf16.bf16.f32}}", ["wide"]
    ),
    *products(f"{WMMA}.{{row.row,col.row,col.col}}.{{m16n16k16.f32.f32,m8n32k16.f16.f16}}", ONE),
    *products(f"{WMMA}.{{row.col,col.row}}.m16n16k8.f32.tf32.tf32.f32", ["wide"]),
    *products(f"{WMMA}.row.col.m8n8k4{{,.rz}}.f64.f64.f64.f64", ONE),
    *products(f"{WMMA}.{{row.col,col.row}}.{SHAPES}.s32.{{s8.s8.s32.satfinite,u8.u8.s32}}", ONE),
    *products(f"{WMMA}.row.col.m8n8k32.s32.{{s4.s4.s32.satfinite,u4.u4.s32}}", ONE),
    *products("wmma.mma.{xor,and}.popc.sync.aligned.row.col.m8n8k128.s32.b1.b1.s32", ONE),
]

# The first operands fill a tile of shared memory, and a store's results are that tile.
TILE_WORDS = 6
ANY64, ANY32 = (
    Kind(f"b{n}", lambda rng, count, n=n: _random_bits(rng, count, n)) for n in (64, 32)
)
_FILL = f"""
.shared .align 32 .b8 tile[{256 * TILE_WORDS}]; .reg .b32 own, row; .reg .b64 generic;
mov.u32 row, tile; mad.lo.u32 own, index, 8, row; cvta.shared.u64 generic, tile;
{" ".join(f"st.shared.b64 [own+{256 * n}], a{n};" for n in range(TILE_WORDS))} bar.sync 0;
"""
_READ = "bar.sync 0; " + " ".join(
    f"ld.shared.b64 d{n}, [own+{256 * n}];" for n in range(TILE_WORDS)
)
_SCATTERED_ROWS = "mul.lo.u32 own, index, 37; and.b32 own, own, 63; mad.lo.u32 row, own, 16, row;"


def _load(before, name, rest, count, kind=ANY32):
    text = f"{_FILL} {before} {name} {_vector('d', 0, count)}, {rest};"
    return Form(text, (kind.register,) * count, (ANY64,) * TILE_WORDS, cases=32, block=32)


def _store(before, name, address, rest, count, kind=ANY32):
    stored = f"{name} {address}, {_vector('a', TILE_WORDS, count)}{rest};"
    text = f"{_FILL} {{ {before} {stored} }} {_READ}"
    operands = (ANY64,) * TILE_WORDS + (kind,) * count
    return Form(text, ("b64",) * TILE_WORDS, operands, cases=32, block=32)


def _fragment(name):
    """Loads of `.col` and stores of `.row` have padded lines, and the others the default stride."""
    _, verb, matrix, *_, type_ = name.split(".")
    m, n, k = _shape(name)
    rows, columns = dict(a=(m, k), b=(k, n)).get(matrix, (m, n))
    count = 8 if matrix in "ab" and type_ == "f16" else _count(type_, rows * columns)
    line, kind = columns if ".row" in name else rows, ANY64 if type_ == "f64" else ANY32
    is_padded = (".col" in name) == (verb == "load") or line * BITS[type_] % 128
    stride = f", {(line * BITS[type_] // 128 + 1) * 128 // BITS[type_]}" if is_padded else ""
    address = "[row]" if ".shared" in name else "[generic]"
    if verb == "load":
        return _load("", name, address + stride, count, kind)
    return _store("", name, address, stride, count, kind)


_FRAGMENTS = [
    f"load.{{a,b}}.sync.aligned.{{row,col}}.{SHAPES}.shared.{{f16,bf16,s8}}",
    "load.{a,b}.sync.aligned.{row,col}.{m16n16k16.f16,m8n32k16.u8,m16n16k8.tf32,m8n8k4.f64}",
    "load.{a.sync.aligned.row,b.sync.aligned.col}.{m8n8k32.shared.s4,m8n8k32.u4,m8n8k128.b1}",
    f"{{load.c,store.d}}.sync.aligned.{{row,col}}.{SHAPES}.shared.{{f16,f32,s32}}",
    "{load.c,store.d}.sync.aligned.{row,col}.{m16n16k8.f32,m8n8k4.f64,m8n8k32.s32,m8n8k128.s32}",
]
FORMS += [_fragment(f"wmma.{name}") for pattern in _FRAGMENTS for name in spellings(pattern)]
for count, form in itertools.product((1, 2, 4), spellings("{,.trans}.shared.b16")):
    shape = f"sync.aligned.m8n8.x{count}{form}"
    FORMS.append(_load(_SCATTERED_ROWS, f"ldmatrix.{shape}", "[row]", count))
    FORMS.append(
        _store(f".reg .b32 own; {_SCATTERED_ROWS}", f"stmatrix.{shape}", "[row]", "", count)
    )
FORMS.append(
    Form("movmatrix.sync.aligned.m8n8.trans.b16 d0, a0;", ("b32",), (ANY32,), cases=32, block=32)
)
