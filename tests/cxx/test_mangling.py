import pytest

from pytest_kernels.cxx.mangling import variable_name


@pytest.mark.parametrize(
    ("linkage_name", "name"),
    [
        ("_ZZ4gemmILi16EEvPKfPfE6a_tile", "a_tile"),
        ("_ZZ4gemmILi16EEvPKfPfE6a_tile_0", "a_tile"),
        ("_ZZ4gemmIDF16_Li2EEvPKT_E2s2.0", "s2"),
        ("_ZZZN2ns1kIN1a1bEEEvvENKUlvE_clEvE3E1x", "E1x"),
        ("_ZZ1kITnDaLi3EEvPfE4tile", "tile"),
        ("_ZN2ns5tableE", "table"),
        ("_ZN12_GLOBAL__N_15tableE", "table"),
        ("_ZL5table.static.1a2b", "table"),
        ("_Z5tableIN1a1bILi2EEEE", "table"),
        ("__const._Z1kPf.weights.1", "weights"),
        ("smem", "smem"),
    ],
)
def test_a_variable_is_named_as_it_was_declared(linkage_name, name):
    assert variable_name(linkage_name) == name
