"""Real GPUs. The checks run in the worker, and the vendor's driver in a child process."""
