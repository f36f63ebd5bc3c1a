"""`cp.async` and `mbarrier`."""

from hardware.forms import Form
from hardware.operands import between

_COPY = """
.shared .align 16 .b8 tile[512]; .reg .b32 own; .reg .b64 source;
mov.u32 own, %tid.x; shl.b32 own, own, 4; mov.u32 block, tile; add.u32 own, own, block;
and.b64 source, from, -16; st.shared.v2.b64 [own], {{a0, a0}};
cp.async.{} [own], [source], {};
cp.async.commit_group; cp.async.commit_group; cp.async.wait_group 1;
ld.shared.v2.b64 {{d0, d1}}, [own];
"""
# Each thread has a barrier of its own, which expects a0 + 3 arrivals.
_BARRIER = """
.shared .align 8 .b64 barriers[32]; .reg .b32 own, count; .reg .b64 first, second;
mov.u32 own, %tid.x; shl.b32 own, own, 3; mov.u32 block, barriers; add.u32 own, own, block;
add.u32 count, a0, 3; mbarrier.init.shared.b64 [own], count;
mbarrier.arrive.noComplete.shared.b64 first, [own], a0; mbarrier.pending_count.b64 d0, first;
mbarrier.arrive_drop.noComplete.shared.b64 second, [own], 1; mbarrier.pending_count.b64 d1, second;
mbarrier.test_wait.shared.b64 d2, [own], first;
mbarrier.test_wait.parity.shared.b64 d3, [own], 1;
mbarrier.arrive.shared.b64 _, [own]; mbarrier.arrive_drop.shared.b64 second, [own];
mbarrier.test_wait.shared.b64 d4, [own], second;
mbarrier.try_wait.parity.shared.b64 d5, [own], 0;
mbarrier.test_wait.parity.shared.b64 d6, [own], 1;
mbarrier.arrive.noComplete.shared.b64 first, [own], a0; mbarrier.pending_count.b64 d7, first;
mbarrier.inval.shared.b64 [own];
"""


def _copy(cache, sizes, *operands, note=""):
    text = _COPY.format(f"{cache}.shared.global", sizes)
    return Form(text, ("b64", "b64"), ("b64", *operands), cases=256, block=32, note=note)


_SIZES = [("ca", 4), ("ca", 8), ("ca", 16), ("cg", 16)]
FORMS = [
    *(_copy(cache, size) for cache, size in _SIZES),
    *(_copy(cache, f"{size}, a1", between(0, size)) for cache, size in _SIZES),
    *(_copy(cache, f"{size}, a1", "pred", note="ignore-src") for cache, size in _SIZES),
    *(_copy("ca", f"16, {size}") for size in (0, 7, 12, 16)),
    Form(
        _BARRIER, ("b32", "b32", *["pred"] * 5, "b32"), (between(1, 2**20 - 4),), cases=64, block=32
    ),
]
