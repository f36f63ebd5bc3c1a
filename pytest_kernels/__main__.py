"""`python -m pytest_kernels` is the `pytest-kernels` command."""

import sys

from pytest_kernels.cli import main

if __name__ == "__main__":
    sys.exit(main())
