"""What one test does with a device: the `gpu` object, buffers, arguments and launches."""
