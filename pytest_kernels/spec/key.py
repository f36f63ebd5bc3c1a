"""KernelKey: what a GEMM instance computes and how, in Composable Kernel's terms."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from numbers import Integral
from typing import Any

from pytest_kernels.findings import SpecError, suggest
from pytest_kernels.spec import dtypes

_VERSION = 1
_NO_OP = "PassThrough"
_LAYOUTS = {
    **dict.fromkeys(("r", "row", "rowmajor"), "r"),
    **dict.fromkeys(("c", "col", "colmajor", "column"), "c"),
    **dict.fromkeys(("p", "packed", "packedexternal"), "p"),
}


def _dtype(value: object) -> str:
    # No tensor can hold packed int4, but a key may name it.
    return "int4" if str(value).lower() == "int4" else dtypes.canonical(value)


def _layout(value: object) -> str:
    word = str(value).lower().replace("_", "")
    if word not in _LAYOUTS:
        raise SpecError(f"{value!r} is not a layout{suggest(word, _LAYOUTS)}")
    return _LAYOUTS[word]


def _flag(value: object) -> bool:
    if value not in (False, True):
        raise SpecError(f"{value!r} is neither True nor False")
    return bool(value)


def _count(value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise SpecError(f"{value!r} is not a whole number of {least} or more")
    return int(value)


def _shape(value: object) -> tuple[int, ...]:
    if not (isinstance(value, tuple | list) and len(value) == 3):
        raise SpecError(f"{value!r} is not a tuple of three sizes (m, n, k)")
    return tuple(map(_count, value))


def _word(value: object) -> str:
    if not isinstance(value, str):
        raise SpecError(f"{value!r} is not a string")
    return value


def _arch(value: object) -> str:
    return _word(value).partition(":")[0].strip().lower()


def _normalize(record: object, read: Callable[[Any], object], *names: str) -> None:
    """Replace each named field with its canonical form, so that spelling does not affect `==`."""
    for name in names:
        try:
            vars(record)[name] = read(getattr(record, name))
        except SpecError as error:
            raise SpecError(f"the key's `{name}`: {error}") from None


@dataclass(frozen=True)
class KernelKey:
    """Identifies one compiled GEMM. Keys are equal when all their fields are equal."""

    @dataclass(frozen=True, kw_only=True)
    class Signature:
        """What the GEMM computes. `dtype_b` and `dtype_c` default to `dtype_a`."""

        dtype_a: Any
        dtype_b: Any = None
        dtype_c: Any = None
        dtype_acc: Any = "fp32"
        layout_a: str = "r"
        layout_b: str = "r"
        layout_c: str = "r"
        transpose_a: bool = False
        transpose_b: bool = False
        grouped: bool = False
        split_k: int = 1
        elementwise_op: str = _NO_OP
        num_d_tensors: int = 0
        structured_sparsity: bool = False

        def __post_init__(self) -> None:
            _normalize(self, _dtype, "dtype_a", "dtype_acc")
            _normalize(
                self, lambda v: self.dtype_a if v is None else _dtype(v), "dtype_b", "dtype_c"
            )
            _normalize(self, _layout, "layout_a", "layout_b", "layout_c")
            _normalize(self, _flag, "transpose_a", "transpose_b", "grouped", "structured_sparsity")
            _normalize(self, _count, "split_k")
            _normalize(self, lambda value: _count(value, 0), "num_d_tensors")
            _normalize(self, lambda value: _word(value) or _NO_OP, "elementwise_op")

    @dataclass(frozen=True, kw_only=True)
    class Algorithm:
        """How the GEMM is computed. `block_size=None` means exactly the waves' threads."""

        tile_shape: Sequence[int]
        wave_shape: Sequence[int]
        warp_tile_shape: Sequence[int]
        pipeline: str = "compv3"
        scheduler: str = "intrawave"
        epilogue: str = "default"
        block_size: int | None = None
        double_buffer: bool = False
        persistent: bool = False
        preshuffle: bool = False
        transpose_c: bool = False
        num_wave_groups: int = 1

        def __post_init__(self) -> None:
            _normalize(self, _shape, "tile_shape", "wave_shape", "warp_tile_shape")
            _normalize(self, _word, "pipeline", "scheduler", "epilogue")
            _normalize(self, lambda value: value if value is None else _count(value), "block_size")
            _normalize(self, _flag, "double_buffer", "persistent", "preshuffle", "transpose_c")
            _normalize(self, _count, "num_wave_groups")

    signature: Signature
    algorithm: Algorithm
    gfx_arch: str

    def __post_init__(self) -> None:
        for name, kind in (("signature", self.Signature), ("algorithm", self.Algorithm)):
            if not isinstance(getattr(self, name), kind):
                raise SpecError(f"the key's `{name}` must be a `KernelKey.{kind.__name__}(…)`")
        _normalize(self, _arch, "gfx_arch")

    def encode_identifier(self) -> str:
        """A name such as `128x128x64_2x2x1_16x16x32_nopers_Relu_d2`. Unequal keys may share it."""
        what, how = self.signature, self.algorithm
        shapes = (how.tile_shape, how.wave_shape, how.warp_tile_shape)
        suffixes = (
            ("persist" if how.persistent else "nopers", True),
            (f"splitk{what.split_k}", what.split_k > 1),
            (what.elementwise_op, what.elementwise_op != _NO_OP),
            (f"d{what.num_d_tensors}", what.num_d_tensors > 0),
            ("sparse", what.structured_sparsity),
            ("preshuffle", how.preshuffle),
        )
        parts = ["x".join(map(str, shape)) for shape in shapes]
        return "_".join(parts + [text for text, is_shown in suffixes if is_shown])

    def to_json(self) -> str:
        return json.dumps({"version": _VERSION, **asdict(self)})

    @classmethod
    def from_json(cls, text: str | bytes) -> KernelKey:
        """Read the output of `to_json`. Raises `SpecError` for anything else."""
        try:
            plain = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
        except (ValueError, RecursionError) as error:
            raise SpecError(f"the key is not JSON: {error}") from None
        version = plain.pop("version", None) if isinstance(plain, dict) else None
        if version != _VERSION:
            raise SpecError(f"the key's JSON has version {version}; only {_VERSION} can be read")
        plain = _complete(cls, plain)
        return cls(
            cls.Signature(**_complete(cls.Signature, plain["signature"])),
            cls.Algorithm(**_complete(cls.Algorithm, plain["algorithm"])),
            plain["gfx_arch"],
        )


def _complete(record: type[Any], plain: object) -> Mapping[str, Any]:
    names = [each.name for each in fields(record)]
    if not isinstance(plain, dict):
        raise SpecError(f"`{record.__name__.lower()}` in the key's JSON must be an object")
    for name in sorted(plain.keys() - names):
        raise SpecError(f"the key's JSON has the unknown field `{name}`{suggest(name, names)}")
    for name in sorted(names - plain.keys()):
        raise SpecError(f"the key's JSON lacks `{name}`")
    return plain
