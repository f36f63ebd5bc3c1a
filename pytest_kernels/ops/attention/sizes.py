"""Derives attention's cases from its tile, which is (queries, keys)."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from pytest_kernels.device.launch import cdiv
from pytest_kernels.ops import large, strides, suite
from pytest_kernels.ops.attention.layouts import lead, shapes
from pytest_kernels.spec.op import Feature

FEATURES = {
    **suite.FEATURES,
    **large.OFFSETS,
    **large.BATCH,
    "large": Feature(True, "a query's scores may lie far above or below 0, where exp overflows"),
    "spike": Feature(True, "one score may lie far above the rest of its row"),
    "masked": Feature(True, "`mask` may hold -Inf, for whole tiles of keys too"),
    "masked_rows": Feature(True, "a query may see no key, and then gives zeros"),
}
# The tile assumed if the spec gives none. Its cases also cross the edges of smaller tiles.
_DEFAULT_TILE = 64
_LONG = 1024
_SMALL_HEAD = 8


def tiling(tile: Any = None) -> dict[str, int]:
    extents = suite.extents(tile)
    return {"seq_q": extents[0], "seq_k": extents[:2][-1]} if extents else {}


def needs(**axes: Any) -> Iterator[str]:
    yield from suite.needs(FEATURES, "batch", "heads", "seq_q", "seq_k")(**axes)
    if axes["seq_q"] and (lead(axes) < 0 or not axes["seq_k"]):
        yield "masked_rows"
    yield from large.needs(shapes(axes["layout"], "seq_q", "seq_k", "kv_heads"), axes)


def has_one_length(scope: Mapping[str, Any]) -> bool:
    return "seq" in scope["used"] or "seq" in scope["given"]


def _shapes(scope: Mapping[str, Any]) -> strides.Shapes:
    """The tensors' shapes, in the axes that a fitted case or the spec gives."""
    lengths = ("seq", "seq") if has_one_length(scope) else ("seq_q", "seq_k")
    kv_heads = "kv_heads" if "kv_heads" in scope["given"] else "heads"
    return shapes(scope["layout"], *lengths, kv_heads)


def _small_head(scope: Mapping[str, Any]) -> suite.Case:
    """A head size that makes a case cheaper, if the kernel takes the size as an argument."""
    return {"head_dim": _SMALL_HEAD} if "head_dim" in scope["used"] else {}


def _case(seq_q: int, seq_k: int, **others: Any) -> suite.Case:
    return {"seq_q": max(seq_q, 1), "seq_k": max(seq_k, 1), **others}


def _around_the_diagonal(queries: int, keys: int) -> Iterator[suite.Case]:
    """The cases that a causal mask changes most."""
    yield _case(1, 1)
    for offset in (-1, 0, 1):
        yield _case(queries + offset, keys + offset)
    yield _case(2 * max(queries, keys) + 3, keys + 2)
    yield _case(queries + 2, 2 * max(queries, keys) + 3)
    yield _case(queries + 5, max(queries, keys) + 5, inputs="large")
    yield _case(2 * keys + 1, 2 * keys + 1, inputs="spike")


def _hard_inputs(queries: int, keys: int, scope: Mapping[str, Any]) -> Iterator[suite.Case]:
    yield _case(3, 4 * keys + 3, inputs="ascending")
    yield _case(2, max(_LONG, 4 * keys) + 3, inputs="flat")
    yield _case(5, keys + 3, inputs="integers")
    dtype, output = (suite.type_of(scope, axis) for axis in ("dtype", "o_dtype"))
    for inputs in suite.specials(dtype, output):
        yield _case(3, keys + 2, heads=4 if inputs == "nan" else 1, inputs=inputs)
    if "mask" in scope["used"]:
        for inputs in ("masked", "masked_rows"):
            yield _case(queries + 9, 3 * max(queries, keys) + 9, heads=2, inputs=inputs)


def _arguments(queries: int, keys: int, scope: Mapping[str, Any]) -> Iterator[suite.Case]:
    """Cases that vary the heads, and the optional arguments which the kernel takes."""
    used, base = scope["used"], _case(queries + 1, keys + 2)
    yield {**base, "batch": 2, "heads": 3}
    yield _case(2, 3, batch=5, heads=2)
    # With whole tiles, a count of tiles that is one too high makes blocks take the wrong head.
    yield _case(queries, 3, heads=2)
    if "kv_heads" in used:
        heads = scope["heads"] if "heads" in scope["given"] else 6
        shared = max(each for each in (1, 2) if heads % each == 0)
        yield _case(3, 5, batch=2, heads=heads, kv_heads=shared)
    if "scale" in used:
        yield {**base, "scale": 0.3}
    if "head_dim" in used:
        yield from ({**base, "head_dim": size} for size in (_SMALL_HEAD, 40))
    rising, falling = {**base, "batch": 2, "heads": 2}, _case(3, 5, batch=2, heads=2)
    yield from strides.in_both_orders(rising, falling, _shapes(scope), scope)
    if scope["causal"] and base["seq_q"] > base["seq_k"] and strides.taken(_shapes(scope), scope):
        # `rising` may need the feature `masked_rows`, which a spec can decline.
        yield strides.padded(falling, _shapes(scope), scope)


def _orders(scope: Mapping[str, Any]) -> Iterator[suite.Case]:
    """Cases in which each dimension exceeds the others, of which a head's size is the largest."""
    head = _small_head(scope)
    most = max(suite.size("head_dim", head, scope), _SMALL_HEAD) + 1
    group = scope["kv_heads"] if "kv_heads" in scope["given"] else 1
    yield _case(most, 5, batch=3, heads=2, **head)
    # Here no query lacks a key, whichever diagonal the causal mask has.
    yield _case(most, most + 2, batch=2, heads=3, **head)
    # So many heads would be slow at sizes that the spec fixes.
    if not {"batch", "heads", "seq", "seq_q", "seq_k"}.intersection(scope["given"]):
        yield _case(2, 3, batch=most, **head)
        yield _case(2, 3, heads=cdiv(most, max(group, 1)), **head)


def _large_sizes(queries: int, keys: int, scope: Mapping[str, Any]) -> Iterator[suite.Case]:
    def sized(axis: str, size: int) -> suite.Case:
        # The lengths are equal, so that a causal mask hides no key from the last query.
        length = size if axis.startswith("seq") else 2
        others = {axis: size} if axis in ("batch", "heads") else {}
        return _fitted(_case(length, length, **others), scope)

    tiles = {"seq_q": queries, "seq_k": keys, "seq": max(queries, keys)}
    yield from large.offsets(_shapes(scope), sized, tiles, scope)
    yield from large.batch(_shapes(scope), _fitted(_case(1, 2, **_small_head(scope)), scope), scope)


def _extended_sizes(queries: int, keys: int) -> Iterator[suite.Case]:
    for empty in ("batch", "seq_q", "seq_k"):
        yield {**_case(queries, keys), empty: 0}
    yield _case(1, 3 * keys + 1, heads=5)
    yield _case(3 * queries + 1, 1)
    yield _case(4 * queries, 4 * keys, batch=2)
    yield _case(5 * max(queries, keys) - 1, 5 * max(queries, keys) - 1, inputs="spike")
    yield _case(3, 2 * _LONG + 1)


def _fitted(case: suite.Case, scope: Mapping[str, Any]) -> suite.Case:
    """Adapt `case` to a kernel with one sequence length, or with a fixed number of key heads."""
    case = dict(case)
    if "kv_heads" in scope["given"]:
        case["heads"] = case.get("heads", 1) * scope["kv_heads"]
    if has_one_length(scope):
        lengths = case.pop("seq_q"), case.pop("seq_k")
        # The length is capped, because the work grows with its square.
        case = {"seq": min(max(lengths), _LONG // 2 + 3) if all(lengths) else 0, **case}
    return case


@suite.cases
def cases(tile: Any = None, **scope: Any) -> Iterator[suite.Case]:
    queries, keys = tiling(tile).values() or (_DEFAULT_TILE, _DEFAULT_TILE)
    flipped = [{"causal": not scope["causal"]}] if "causal" in scope["used"] else []
    diagonal = list(_around_the_diagonal(queries, keys))
    found = [{**case, **flip} for flip in ({}, *flipped) for case in diagonal]
    found += [
        *_hard_inputs(queries, keys, scope),
        *_arguments(queries, keys, scope),
        *_orders(scope),
    ]
    if "mask" in scope["used"]:
        found += [_case(queries + 3, keys + 3, inputs="masked", **flip) for flip in flipped]
    if scope["tier"] == "extended":
        more = [*_extended_sizes(queries, keys), *_hard_inputs(queries, keys, scope)]
        found += [{**case, **flip} for flip in ({}, *flipped) for case in more]
    yield from (_fitted(case, scope) for case in found)
    if scope["tier"] == "extended":
        yield from _large_sizes(queries, keys, scope)
