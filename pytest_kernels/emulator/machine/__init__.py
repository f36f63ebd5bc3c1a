"""One emulated device: its memory, launches and messages."""
