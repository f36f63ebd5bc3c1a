"""The back ends, which run kernels on a GPU or on the emulator."""
