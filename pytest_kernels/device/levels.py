"""The levels at which the emulator runs a kernel: the compiler's IR, or AMD's machine code."""

AUTO, IR, ISA = "auto", "ir", "isa"
NAMES = (AUTO, IR, ISA)


def both_failed(in_ir: str, in_machine_code: str) -> str:
    return f"{in_ir}\nand its machine code cannot be run either: {in_machine_code}"
