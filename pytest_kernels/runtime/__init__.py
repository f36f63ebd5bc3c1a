"""The `gpu` object, buffers, arguments, and running one case."""
