"""What `key=` does to a spec."""

import pytest

KEY = """
def key(dtype, target, tile, persistent=False, split_k=1, epilogue="PassThrough"):
    signature = KernelKey.Signature(dtype_a=dtype, split_k=split_k, elementwise_op=epilogue)
    shapes = dict(tile_shape=tile, wave_shape=(2, 2, 1), warp_tile_shape=(32, 32, 16))
    return KernelKey(signature, KernelKey.Algorithm(**shapes, persistent=persistent), target.arch)
"""
GOOD, RAGGED, HUGE = (256, 256, 32), (96, 256, 32), (256, 256, 128)
NAME = "256x256x32_2x2x1_32x32x16"


@pytest.fixture
def keyed(saxpy):
    def text(name="saxpy", changes=None, **axes):
        smoke = dict(dtype="fp32", tile=GOOD, block=64, alpha=2.0, n=100) | axes
        return KEY + saxpy(name, **{"key": "key", "smoke": repr(smoke)} | (changes or {}))

    return text


def test_the_identifier_replaces_the_axes_that_it_shows(write, keyed, names, project):
    write(keyed(persistent=[False, True], split_k=[1, 4], epilogue=["PassThrough", "Relu"]))
    found = names("-m", "smoke")
    assert found == [
        f"saxpy[fp32-{NAME}_{persistent}{split}{op}-block64-alpha2.0-n100]"
        for persistent in ("nopers", "persist")
        for split in ("", "_splitk4")
        for op in ("", "_Relu")
    ]
    for name in found[0], found[-1]:
        assert names(f"a_kernelspec.py::{name}") == [name]
    (item,) = project.items("-m", "kernel(persistent=True, split_k=4, epilogue='Relu')")
    assert (item.name, item.case.key.signature.split_k) == (found[-1], 4)


def test_invalid_instances_are_skipped_unbuilt_with_the_reason(write, keyed, project):
    write(keyed(tile=[GOOD, RAGGED, HUGE]))
    result = project.run()
    result.assert_outcomes(passed=4, skipped=2)
    result.stdout.fnmatch_lines(
        [
            "kernels: rejected by key=",
            "  saxpy 256x256x128_*: its tiles need 262,144 bytes of LDS, but gfx90a has 65,536",
            "  saxpy 96x256x32_*: the tile's m of 96 is not divisible *2 [*] 32 = 64",
        ]
    )
    result = project.run("-k", "96x256", "--kernel-hipcc=/no/compiler")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["a_kernelspec.py:*: invalid: the tile's m of 96*"])


def test_a_tier_with_no_valid_instance_fails(write, keyed, project):
    write(keyed(tile=RAGGED, changes={"extended": f"dict(tile={GOOD})"}))
    project.run("-m", "smoke").assert_outcomes(failed=1, deselected=3)
    result = project.run("-m", "unit")
    result.assert_outcomes(failed=3)
    result.stdout.fnmatch_lines(["*`key` rejects every smoke case*m of 96*"])


def test_one_test_stands_for_all_sizes_of_an_invalid_instance(write, names):
    write(
        KEY,
        f"""
        gemm = Kernel(op=ops.gemm, run=lambda: None,
                      key=lambda dtype, target, tile: key(dtype, target, tile),
                      smoke=dict(dtype="fp16", tile={RAGGED}), extended=dict(dtype="fp16"))
        """,
    )
    assert names("-m", "not unit") == ["gemm[fp16-96x256x32_2x2x1_32x32x16_nopers]"]


@pytest.mark.parametrize("tier", ["unit", "smoke"])
def test_two_instances_with_one_key(write, keyed, project, tier):
    write(keyed(block=[64, 128]))
    result = project.run("-m", tier)
    assert result.parseoutcomes()["failed"] == 1
    result.stdout.fnmatch_lines(
        [f"*the same key, {NAME}_nopers", "*: saxpy<float, 64> in *", "*: saxpy<float, 128> in *"]
    )


def test_specs_of_one_file_share_a_key_only_with_its_instance(write, keyed, project):
    write(keyed("a"), keyed("same", n=7), keyed("other", changes={"flags": '["-O1"]'}))
    result = project.run("-m", "smoke")
    result.assert_outcomes(passed=2, failed=1, deselected=6)
    result.stdout.fnmatch_lines(["*the same key*", "*a[[]fp32*", "*other[[]fp32* -O1"])


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("lambda tile: tile", "must return a `KernelKey`"),
        ("lambda tile, dtyp: 0", "did you mean `dtype`?"),
        ("3", "must be a callable"),
    ],
)
def test_mistakes(write, keyed, project, key, message):
    write(keyed(changes={"key": key}))
    result = project.run("-m", "smoke")
    result.assert_outcomes(failed=1)
    assert message in result.stdout.str()
