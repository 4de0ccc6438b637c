"""Calls: to device functions, which run in a scheduler of their own, and to printf and assert."""

import re

import numpy as np

from workbench.emulator.decoder import Decoder
from workbench.emulator.hazards.reports import hazard, witness
from workbench.emulator.instructions.printing import formatted, text_at
from workbench.emulator.machine.flow import Action, Waiting
from workbench.emulator.machine.groups import Group
from workbench.emulator.machine.scheduler import Scheduler
from workbench.emulator.machine.threads import Threads, partition, spread
from workbench.emulator.ptx.syntax import U64, Array, Bundle, Function, Operand, Register, Symbol, Variable

MAX_CALL_DEPTH = 100
_STRONG = re.compile(r"^atom|\.(volatile|relaxed|acquire)|_wait\b")
_MAX_OUTPUT_PIECES = 100_000


def _variables(decoder: Decoder, operand: Operand) -> list[Variable]:
    items = operand.items if isinstance(operand, Bundle) else (operand,)
    found = [item.target for item in items if isinstance(item, Symbol) and isinstance(item.target, Variable)]
    if len(found) < len(items) or any(decoder.space_of(variable) != "local" for variable in found):
        raise decoder.unsupported("an argument that is not a .param variable")
    return found


def _bytes_of(group: Group, depth: int, variable: Variable) -> Array:
    """[thread, byte] of a parameter, for the whole batch."""
    region = group.batch.memory.frame(depth, variable)
    return region.data.reshape(-1, region.pitch)[:, : variable.size]


def _sizes(variables: list[Variable]) -> list[int]:
    return [variable.size for variable in variables]


def call(decoder: Decoder) -> Action | None:
    decoder.take("uni")
    operands, program, instruction = list(decoder.operands(1, 2, 3, 4)), decoder.program, decoder.instruction
    results = _variables(decoder, operands.pop(0)) if isinstance(operands[0], Bundle) else []
    callee = operands[0] if operands else None
    arguments = (
        _variables(decoder, operands[1]) if len(operands) > 1 and isinstance(operands[1], Bundle) else []
    )

    def fits(function: Function) -> bool:
        return _sizes(function.parameters) == _sizes(arguments) and _sizes(function.results) == _sizes(
            results
        )

    if isinstance(callee, Register):
        candidates = [
            each
            for each in program.module.functions.values()
            if each.body and not each.is_entry and fits(each)
        ]
    elif not (isinstance(callee, Symbol) and isinstance(callee.target, Function) and fits(callee.target)):
        raise decoder.malformed("expected a declared function, and arguments of its parameters' sizes")
    elif callee.target.body is None:
        return _system_call(decoder, callee.target.name, arguments)
    else:
        candidates = [callee.target]
    by_address = {program.storage.address_of(function): function for function in candidates}
    for function in candidates:
        program.needs(function, instruction.line)
    read_callee = decoder.source(callee, U64)
    helpers = [each for each in program.module.functions.values() if not each.is_entry]
    decoder.polls = any(_STRONG.search(each.opcode) for helper in helpers for each in helper.instructions)
    decoder.cost = 20

    def start(group: Group, address: int, threads: Threads) -> tuple[Function, Scheduler]:
        batch, depth = group.batch, group.call_depth + 1
        if address not in by_address or depth > MAX_CALL_DEPTH or batch.steps > batch.launch.max_steps:
            seen = [witness(batch, instruction, threads.ids[0], "makes this call")]
            if address not in by_address:
                raise hazard(
                    batch.launch, "out-of-bounds", "a call through a bad pointer", seen, "Check the pointer."
                )
            cure = "Check that the recursion ends."
            if depth > MAX_CALL_DEPTH:
                raise hazard(
                    batch.launch, "out-of-bounds", f"calls nest more than {MAX_CALL_DEPTH} deep", seen, cure
                )
            raise hazard(batch.launch, "timeout", "the budget of steps ran out", seen, cure)
        function = by_address[address]
        for parameter, argument in zip(function.parameters, arguments, strict=True):
            _bytes_of(group, depth, parameter)[threads.ids] = _bytes_of(group, depth - 1, argument)[
                threads.ids
            ]
        batch.schedulers.append(
            scheduler := Scheduler(program.blocks[function], Group(batch, threads, depth))
        )
        return function, scheduler

    def arrive(group: Group) -> Waiting | None:
        batch, depth, threads = group.batch, group.call_depth, group.threads
        addresses = read_callee(group)
        if len(addresses) == 1:
            running = [start(group, addresses.item(), threads)]
        else:
            running = [start(group, address, threads.select(rows)) for address, rows in partition(addresses)]

        def poll(group: Group) -> Array:
            back = np.zeros(batch.slots, np.bool_)
            for function, scheduler in list(running):
                scheduler.advance()
                while scheduler.returned:
                    ids = scheduler.returned.pop()
                    back[ids] = True
                    for result, returned in zip(results, function.results, strict=True):
                        _bytes_of(group, depth, result)[ids] = _bytes_of(group, depth + 1, returned)[ids]
                if scheduler.finished:
                    running.remove((function, scheduler))
                    batch.schedulers.remove(scheduler)
            return np.asarray(back[group.threads.ids])

        passed = poll(group)
        if passed.all():
            return None
        early = [threads.ids[passed]]  # they have returned already, but only a poll can let them go on

        def poll_again(group: Group) -> Array:
            return np.asarray(poll(group) | np.isin(group.threads.ids, early.pop() if early else ()))

        return Waiting(poll_again, "is inside this call")

    decoder.arrive = arrive
    return None


def _system_call(decoder: Decoder, name: str, arguments: list[Variable]) -> Action:
    instruction = decoder.instruction

    def pointers(group: Group, number: int) -> list[int]:
        held = _bytes_of(group, group.call_depth, arguments[number])[group.threads.ids]
        return list(spread(held.view(U64).ravel(), group.threads.count).tolist())

    def print_each(group: Group) -> None:
        launch = group.batch.launch
        launch.effects += 1
        room = max(0, _MAX_OUTPUT_PIECES - len(launch.output))
        calls = list(zip(group.threads.ids.tolist(), pointers(group, 0), pointers(group, 1), strict=True))
        launch.output += [formatted(group.batch.memory, instruction, *each) for each in calls[:room]]
        if 0 < room <= len(calls):
            launch.output.append(f"[printf stops here, after {_MAX_OUTPUT_PIECES:,} calls]\n")
        group.batch.steps += 10 * min(room, len(calls))

    def fail_assertion(group: Group) -> None:
        batch, thread = group.batch, group.threads.ids.item(0)
        condition = text_at(batch.memory, instruction, thread, pointers(group, 0)[0])
        seen = witness(batch, instruction, thread, "fails it")
        cure = "On a GPU this ends the kernel, and the process can launch no other."
        raise hazard(batch.launch, "assert", f"assertion `{condition}` failed", [seen], cure)

    if name == "vprintf" and _sizes(arguments) == [8, 8]:
        return print_each
    if name == "__assertfail" and _sizes(arguments)[:1] == [8]:
        return fail_assertion
    raise decoder.unsupported(f"the external function {name}")


def trap(decoder: Decoder) -> Action:
    decoder.operands(0)
    instruction = decoder.instruction

    def run(group: Group) -> None:
        seen = witness(group.batch, instruction, group.threads.ids[0], "runs it")
        raise hazard(
            group.batch.launch, "assert", "a trap stopped the kernel", [seen], "See which check led here."
        )

    return run
