"""The levels at which the emulator runs a kernel: the compiler's IR, or AMD's machine code."""

AUTO, IR, ISA = "auto", "ir", "isa"
NAMES = (AUTO, IR, ISA)
