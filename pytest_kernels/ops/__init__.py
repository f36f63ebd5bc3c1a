"""The shared operator suites. Each brings tensors, a reference, a bound, sizes and hard inputs."""

from pytest_kernels.ops.gemm import gemm
from pytest_kernels.ops.relu import relu
from pytest_kernels.ops.softmax import softmax

__all__ = ["gemm", "relu", "softmax"]
