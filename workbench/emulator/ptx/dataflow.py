"""What can be told about a function's registers without running it."""

from functools import lru_cache

from workbench.emulator.ptx.syntax import Function, Instruction, Register, leaves


def copied(instruction: Instruction) -> tuple[Register, Register] | None:
    """The target and source of a plain move between registers."""
    if instruction.opcode.startswith("mov.") and len(instruction.operands) == 2 and instruction.guard is None:
        target, source = instruction.operands
        if isinstance(target, Register) and isinstance(source, Register):
            return target, source
    return None


def with_copies(function: Function, registers: set[Register], backwards: bool = False) -> set[Register]:
    """`registers`, and all that moves copy them to, or, `backwards`, from."""
    moves = [pair for each in function.instructions if (pair := copied(each))] if registers else []
    edges = moves if backwards else [(source, target) for target, source in moves]
    while found := {end for start, end in edges if start in registers} - registers:
        registers = registers | found
    return registers


@lru_cache(maxsize=8)
def registers_read(function: Function) -> set[Register]:
    """Every register that is used other than as the result of an atomic."""
    operands = [each.operands[each.opcode.startswith("atom.") :] for each in function.instructions]
    return {leaf for each in operands for leaf in leaves(each) if isinstance(leaf, Register)}


@lru_cache(maxsize=8)
def swap_guesses(function: Function) -> set[Register]:
    """The registers whose value a compare-and-swap expects to find."""
    swaps = [
        each for each in function.instructions if each.opcode.startswith("atom.") and ".cas" in each.opcode
    ]
    guesses = {guess for each in swaps for guess in each.operands[2:3] if isinstance(guess, Register)}
    return with_copies(function, guesses, backwards=True)
