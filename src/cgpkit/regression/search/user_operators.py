"""Interpreters of the fit's own operators, on rows and on intervals. A new operator compiles nothing."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import numpy as np

from cgpkit.jit.simd import load, store, where
from cgpkit.jit.struct import Floats, Ints, Struct, aligned_zeros, kernel, shared_kernel
from cgpkit.regression.functions import OPCODES
from cgpkit.regression.kernels import LANE_COUNT, compute_column
from cgpkit.regression.operators.definition import (
    ARGUMENTS,
    IF_EQUAL,
    IF_LESS,
    IF_LESS_EQUAL,
    Operand,
    UserOperation,
    fold_steps,
)
from cgpkit.regression.operators.opcodes import FIRST_USER_OPCODE, get_assigned_operators
from cgpkit.utils.errors import InputError

# Instructions that are not built-in functions. On rows, a comparison selects its third or fourth operand.
# On intervals, it narrows its first operand to the part that can satisfy it.
_LESS, _LESS_EQUAL, _EQUAL, _GREATER, _GREATER_EQUAL, _UNION = range(-6, 0)
_STEP_CODES = OPCODES | {IF_LESS.name: _LESS, IF_LESS_EQUAL.name: _LESS_EQUAL, IF_EQUAL.name: _EQUAL}
_CONVERSES = {_LESS: _GREATER, _LESS_EQUAL: _GREATER_EQUAL, _EQUAL: _EQUAL}
_NEGATIONS = {_LESS: _GREATER_EQUAL, _LESS_EQUAL: _GREATER}
_CONVERSES |= {converse: code for code, converse in _CONVERSES.items()}
_INSTRUCTION_LENGTH = 6  # the code, the target register, and four operand registers
_MAX_INSTRUCTIONS = 20_000
_BLOCK_LENGTH = 16 * LANE_COUNT


class _Assembler:
    """Registers 0 and 1 hold the arguments. Each constant and each instruction has a register of its own."""

    def __init__(self) -> None:
        self.instructions: list[int] = []
        self.registers = [0.0] * len(ARGUMENTS)

    def add_constant(self, value: float) -> int:
        self.registers.append(value)
        return len(self.registers) - 1

    def add_instruction(self, code: int, operands: Sequence[int]) -> int:
        """The last operand is repeated, as a unary function expects."""
        if len(self.instructions) > _MAX_INSTRUCTIONS * _INSTRUCTION_LENGTH:
            raise InputError("the operators in functions have too many conditions; simplify them")
        target = self.add_constant(0.0)
        self.instructions += [code, target, *operands, *[operands[-1]] * (4 - len(operands))]
        return target


def _assemble_values(assembler: _Assembler, operator: UserOperation) -> int:
    return fold_steps(
        operator.steps,
        (0, 1),
        assembler.add_constant,
        lambda operation, operands: assembler.add_instruction(_STEP_CODES[operation.name], operands),
    )


def _assemble_intervals(assembler: _Assembler, operator: UserOperation) -> int:
    """Each branch is computed from operands narrowed by its condition, so `sqrt(a) if a > 0` is defined."""

    def add_operand(operand: Operand, narrowed: Mapping[Operand, int], known: dict[Operand, int]) -> int:
        if isinstance(operand, float):
            return assembler.add_constant(operand)
        if operand not in known:
            operation, operands = operator.steps[operand]
            code = _STEP_CODES[operation.name]
            registers = [add_operand(item, narrowed, known) for item in operands[:2]]
            if code >= 0:
                known[operand] = assembler.add_instruction(code, registers)
            elif operands[0] == operands[1]:  # a test for NaN
                known[operand] = add_operand(operands[3 if code == _LESS else 2], narrowed, known)
            else:
                branches = [
                    add_branch(comparison, operands[:2], registers, result, narrowed)
                    for comparison, result in ((code, operands[2]), (_NEGATIONS.get(code), operands[3]))
                ]
                known[operand] = assembler.add_instruction(_UNION, [*branches[0], *branches[1]])
        return known[operand]

    def add_branch(
        comparison: int | None,
        compared: Sequence[Operand],
        registers: Sequence[int],
        result: Operand,
        narrowed: Mapping[Operand, int],
    ) -> tuple[int, int]:
        """Return a register that is empty if the branch is unreachable, and the register of its result."""
        if comparison is not None:
            registers = [
                assembler.add_instruction(comparison, registers),
                assembler.add_instruction(_CONVERSES[comparison], registers[::-1]),
            ]
        narrowed = {**narrowed, **dict(zip(compared, registers, strict=True))}
        return registers[0], add_operand(result, narrowed, dict(narrowed))

    arguments: dict[Operand, int] = {name: index for index, name in enumerate(ARGUMENTS)}
    return add_operand(list(operator.steps)[-1], arguments, dict(arguments))


class _Bytecode(Struct):
    """For each operator that has an opcode: where its instructions start, and the register of its result."""

    instructions: Ints
    starts: Ints
    results: Ints

    def __init__(self, assemble: Callable[[_Assembler, UserOperation], int]) -> None:
        assembler, starts, results = _Assembler(), [0], []
        for operator in get_assigned_operators():
            results.append(assemble(assembler, operator))
            starts.append(len(assembler.instructions))
        self.instructions = np.array(assembler.instructions, np.int32)
        self.starts, self.results = np.array(starts, np.int32), np.array(results, np.int32)
        self.initial_registers = np.array(assembler.registers)

    @kernel
    def get_instructions(self, code: int) -> Ints:
        index = code - FIRST_USER_OPCODE
        return self.instructions[self.starts[index] : self.starts[index + 1]]


class OperatorValues(Struct):
    """Computes an operator one block of rows at a time, so that its registers stay in the cache."""

    bytecode: _Bytecode
    registers: Floats

    def __init__(self) -> None:
        self.bytecode = _Bytecode(_assemble_values)
        self.registers = aligned_zeros(len(self.bytecode.initial_registers) * _BLOCK_LENGTH, np.float64)
        self.registers[:] = self.bytecode.initial_registers.repeat(_BLOCK_LENGTH)

    @kernel
    def _get_register(self, index: int, length: int) -> Floats:
        return self.registers[index * _BLOCK_LENGTH : index * _BLOCK_LENGTH + length]

    @shared_kernel
    def compute_operator(self, code: int, left: Floats, right: Floats, results: Floats) -> None:
        """As `compute_column`, for the opcode of an operator."""
        instructions, registers = self.bytecode.get_instructions(code), self.registers
        left_mask, right_mask = -int(len(left) > LANE_COUNT), -int(len(right) > LANE_COUNT)
        result = self.bytecode.results[code - FIRST_USER_OPCODE] * _BLOCK_LENGTH
        for start in range(0, len(results), _BLOCK_LENGTH):
            length = min(_BLOCK_LENGTH, len(results) - start)
            for row in range(0, length, LANE_COUNT):
                store(registers, row, load(left, start + row & left_mask, LANE_COUNT))
                store(registers, _BLOCK_LENGTH + row, load(right, start + row & right_mask, LANE_COUNT))
            for index in range(0, len(instructions), _INSTRUCTION_LENGTH):
                self._execute_instruction(instructions[index:], length)
            for row in range(0, length, LANE_COUNT):
                store(results, start + row, load(registers, result + row, LANE_COUNT))

    @kernel
    def _execute_instruction(self, instruction: Ints, length: int) -> None:
        code, target = instruction[0], self._get_register(instruction[1], length)
        left, right = self._get_register(instruction[2], length), self._get_register(instruction[3], length)
        if code >= 0:
            compute_column(code, left, right, target)
            return
        if_true, if_false = (
            self._get_register(instruction[4], length),
            self._get_register(instruction[5], length),
        )
        for row in range(0, length, LANE_COUNT):
            p, q = load(left, row, LANE_COUNT), load(right, row, LANE_COUNT)
            holds = (p < q) & (code != _EQUAL) | (p == q) & (code != _LESS)
            store(target, row, where(holds, load(if_true, row, LANE_COUNT), load(if_false, row, LANE_COUNT)))


class IntervalRules(Protocol):
    def compute_interval(
        self, code: int, low: float, high: float, right_low: float, right_high: float, is_unary: bool
    ) -> tuple[float, float, bool]:
        """The bounds of a built-in function, and whether it is pole-free within its operands' bounds."""


class OperatorIntervals(Struct):
    """Interval arithmetic on an operator's steps. An interval with a pole has NaN bounds."""

    bytecode: _Bytecode
    lows: Floats
    highs: Floats

    def __init__(self) -> None:
        self.bytecode = _Bytecode(_assemble_intervals)
        self.lows, self.highs = self.bytecode.initial_registers.copy(), self.bytecode.initial_registers.copy()

    @shared_kernel
    def compute_bounds(
        self, rules: IntervalRules, code: int, low: float, high: float, right_low: float, right_high: float
    ) -> tuple[float, float, bool]:
        """As `rules.compute_interval`, for the opcode of an operator."""
        instructions, lows, highs = self.bytecode.get_instructions(code), self.lows, self.highs
        lows[0], highs[0], lows[1], highs[1] = low, high, right_low, right_high
        for index in range(0, len(instructions), _INSTRUCTION_LENGTH):
            step_code, target = instructions[index], instructions[index + 1]
            left, right = instructions[index + 2], instructions[index + 3]
            if step_code == _UNION:
                lows[target], highs[target] = math.inf, -math.inf
                self._include_branch(target, left, right)
                self._include_branch(target, instructions[index + 4], instructions[index + 5])
            elif lows[left] > highs[left] or lows[right] > highs[right]:
                lows[target], highs[target] = math.inf, -math.inf
            elif math.isnan(lows[left]) or math.isnan(lows[right]):
                lows[target] = highs[target] = math.nan
            elif step_code < 0:
                self._narrow_interval(step_code, target, left, right)
            else:
                lows[target], highs[target], is_valid = rules.compute_interval(
                    step_code, lows[left], highs[left], lows[right], highs[right], left == right
                )
                if not is_valid:
                    lows[target] = highs[target] = math.nan
        result = self.bytecode.results[code - FIRST_USER_OPCODE]
        return lows[result], highs[result], math.isfinite(lows[result] + highs[result])

    @kernel
    def _narrow_interval(self, code: int, target: int, left: int, right: int) -> None:
        lows, highs = self.lows, self.highs
        lows[target] = max(lows[left], lows[right]) if code >= _EQUAL else lows[left]
        highs[target] = min(highs[left], highs[right]) if code <= _EQUAL else highs[left]
        if (code == _LESS and lows[left] >= highs[right]) or (
            code == _GREATER and highs[left] <= lows[right]
        ):
            lows[target], highs[target] = math.inf, -math.inf

    @kernel
    def _include_branch(self, target: int, guard: int, result: int) -> None:
        lows, highs = self.lows, self.highs
        if lows[guard] > highs[guard]:
            return
        if math.isnan(lows[guard]) or math.isnan(lows[result]) or math.isnan(lows[target]):
            lows[target] = highs[target] = math.nan
        else:
            lows[target], highs[target] = min(lows[target], lows[result]), max(highs[target], highs[result])
