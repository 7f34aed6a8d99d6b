"""Inspection of a function's bytecode, including that of its nested functions."""

import dis
from collections.abc import Iterator
from types import CellType, CodeType


def list_names(code: CodeType) -> tuple[str, ...]:
    """Return the distinct global and attribute names that `code` uses."""
    return tuple(dict.fromkeys(name for block in _iterate_code(code) for name in block.co_names))


def iterate_instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Yield the instructions of `code` and its nested functions, except argument prefixes."""
    for block in _iterate_code(code):
        yield from (op for op in dis.get_instructions(block) if op.opname != "EXTENDED_ARG")


def get_cell_contents(cell: CellType) -> object:
    """Return the value of a closure variable, or None if it is unbound."""
    try:
        return cell.cell_contents
    except ValueError:
        return None


def _iterate_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_code(constant)
