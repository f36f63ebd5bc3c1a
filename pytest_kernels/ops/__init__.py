"""The shared suites. Each supplies tensors, a reference, a bound, sizes and hard inputs."""

from pytest_kernels.ops.activations import gelu, silu
from pytest_kernels.ops.attention import attention
from pytest_kernels.ops.binary import add, mul
from pytest_kernels.ops.cast import cast
from pytest_kernels.ops.gemm import gemm
from pytest_kernels.ops.histogram import histogram
from pytest_kernels.ops.norms import layernorm, rmsnorm
from pytest_kernels.ops.reduce import reduce
from pytest_kernels.ops.relu import relu
from pytest_kernels.ops.scan import scan
from pytest_kernels.ops.softmax import softmax
from pytest_kernels.ops.transpose import transpose

__all__ = [
    "add",
    "attention",
    "cast",
    "gelu",
    "gemm",
    "histogram",
    "layernorm",
    "mul",
    "reduce",
    "relu",
    "rmsnorm",
    "scan",
    "silu",
    "softmax",
    "transpose",
]
