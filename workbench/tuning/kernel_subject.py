"""A user's kernel as a subject. Its parameters become macros."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from workbench.ops.plan import Step, resolve
from workbench.ops.problem import Output
from workbench.ops.variant import Launch, TensorMapOf
from workbench.runtime.arrays import HostArray, as_array, is_array, to_host
from workbench.runtime.cards import Card
from workbench.runtime.compiler import CompileError, Source, variable_type
from workbench.runtime.devices import Device
from workbench.runtime.files import digest
from workbench.runtime.headers import own_headers
from workbench.runtime.kernel import Kernel, kernel_name
from workbench.runtime.shapes import launch_shape
from workbench.runtime.staging import address, dense_copy
from workbench.runtime.tensor_map import TensorMap
from workbench.runtime.variables import pack_variable
from workbench.tuning.answers import Call, default_tolerance, expected_outputs
from workbench.tuning.configs import Formula, applying, expand, restrict
from workbench.tuning.inlining import inline_headers
from workbench.tuning.macros import check_settable, own_default, without_comments, without_definitions
from workbench.tuning.pointers import pointer_use
from workbench.tuning.subject import Subject, Unlaunchable, checksum, listed, outline
from workbench.tuning.trial import Config, Trial, describe
from workbench.tuning.workloads import KernelWorkload, Recipe

_MOST_PROBES = 32  # configurations compiled, at most, to learn the kernel's parameters
_MOST_SCANNED = 2000  # configurations that the formulas are tried on before the first trial


@dataclass(frozen=True)
class KernelOptions:
    """The keywords of `tune` that are for a user's kernel. docs/tuning.md describes them."""

    reference: Any = None
    grid: Any = None
    block: Any = None
    shared_mem: Any = 0
    default: Config | None = None
    tolerance: float | Mapping[str | int, float] | None = None
    in_place: str | int | Sequence[str | int] = ()
    variables: Mapping[str, Any] | None = None
    name: str | None = None
    options: Sequence[str] | str = ()
    flops: float = 0


class KernelSubject(Subject):
    def __init__(
        self, kernel: Any, space: Any, args: Any, restrictions: Any, given: KernelOptions, device: Device
    ) -> None:
        _require(space, args, given)
        self._given, self._used = given, set[str]()
        source, self._is_ptx = _source_of(kernel, given)
        self._arch = getattr(kernel, "arch", None) or device.arch
        self.name = source.name
        headers = sorted((own_headers(source.text, source.options) or {}).values())
        flags = [flag for flag in source.options if not flag.startswith("-I")]
        self.source_hash = digest(source.text, headers, source.name, flags, self._arch)[:16]

        self.configs = restrict(expand(space), restrictions, self._used)
        self._blank = dict.fromkeys(self.configs[0])
        self._source = replace(
            source,
            text=inline_headers(source.text, source.options),
            options=without_definitions(source.options, self._blank),
        )
        self._shapes = [
            Formula(role, getattr(given, role), self._blank, self._used)
            for role in ("grid", "block", "shared_mem")
        ]
        self._args = args
        self._formulas = {
            at: Formula(f"args[{at}]", value, self._blank, self._used)
            for at, value in enumerate(args)
            if callable(value)
        }
        self._names: dict[tuple[Any, ...], str] = {}  # of the user's arrays, by where they lie
        code = without_comments("\n".join([source.text, source.name, *flags, *headers]))
        self._macros = self._macro_names(code)
        self._default = applying(own_default(self._allowed_defaults(), code, flags))
        self._take(self._first_call())

    def default(self) -> Config:
        return self._default

    def recipe(self, config: Config) -> Recipe:
        whole = {**self._blank, **config}
        shape = [formula(whole) for formula in self._shapes]
        try:
            grid, block, shared_bytes = launch_shape(*shape)
            if 0 in grid:
                raise ValueError(f"the grid {shape[0]} is empty")
        except ValueError as error:
            raise Unlaunchable(str(error)) from None
        macros = {n: int(v) if isinstance(v, bool) else v for n, v in config.items() if n in self._macros}
        options = (*self._source.options, *(f"-D{name}={value}" for name, value in macros.items()))
        launch = Launch(self.name, grid, block, self._by_name(self._arguments(whole)), macros, shared_bytes)
        step = Step(launch, grid, block, shared_bytes, replace(self._source, options=options))
        return Recipe(config, (step,), self._arch, self._is_ptx)

    def workload(self) -> KernelWorkload:
        return self._workload

    def operands(self) -> Mapping[str, HostArray]:
        return self._workload.arrays

    def bound_ms(self, card: Card) -> float:
        return card.bound_ms(sum(array.nbytes for array in self._workload.arrays.values()), self._given.flops)

    def keep(self, winner: Trial) -> bool:
        return False

    def _arguments(self, config: Config) -> list[Any]:
        return [self._formulas[at](config) if at in self._formulas else a for at, a in enumerate(self._args)]

    def _macro_names(self, code: str) -> set[str]:
        """The parameters that the code mentions. Each of the others has to shape the launch."""
        for config in self.configs[:: len(self.configs) // _MOST_SCANNED + 1]:
            for formula in self._shapes:
                formula(config)
        self._arguments(self.configs[0])
        mentioned = set() if self._is_ptx else self._blank.keys() & set(re.findall(r"\w+", code))
        for name in self._blank:
            if name not in mentioned | self._used:
                raise ValueError(
                    f"{name!r} is an unknown parameter: the source of {self.name} does not mention it, and "
                    "grid, block and shared_mem do not use it. Check its spelling, or take it out"
                )
            check_settable(name, code)
        return mentioned

    def _allowed_defaults(self) -> list[Config]:
        wanted = self._given.default or {}
        if allowed := [config for config in self.configs if wanted.items() <= config.items()]:
            return allowed
        raise ValueError(f"the default, {describe(wanted)}, is not in the space; add it, or choose another")

    def _first_call(self) -> Call:
        """Checks the arguments against the first configuration that compiles, and names the arrays."""
        errors: list[ValueError] = []
        spread = self.configs[:: len(self.configs) // _MOST_PROBES + 1]
        for config in (self._default, *map(applying, spread)):
            try:
                kernel = self.recipe(config).kernel()
                break
            except (CompileError, Unlaunchable) as error:
                errors.append(error)
        else:
            raise errors[0]
        compiled = kernel.compiled()
        binder, arguments = kernel.binder(compiled), self._arguments({**self._blank, **config})
        binder.bind(arguments, lambda array: array)
        for name, values in (self._given.variables or {}).items():
            if not re.search(rf"\b{re.escape(name)}\b", kernel.source):
                raise ValueError(f"variables has {name!r}, and the source has no such variable")
            pack_variable(name, variable_type(kernel.cuda_source(), self._arch, name), values)
        parameters = [name for name, _ in binder.parameters]
        arrays: dict[str, HostArray] = {}
        self._kept: list[Any] = []  # so that no other array comes to lie where one of these does
        for at, (parameter, argument) in enumerate(zip(parameters, arguments, strict=True)):
            # An array that a function makes, such as scratch space, belongs to that one configuration.
            if at not in self._formulas or isinstance(argument, TensorMap):
                self._register(parameter, argument, arrays)
        call = Call(parameters, self._by_name(arguments), arrays)
        use = pointer_use(compiled.ptx, compiled.symbol)
        return replace(call, written=call.arrays_at(use.written), read=call.arrays_at(use.read))

    def _register(self, name: str, argument: Any, arrays: dict[str, HostArray]) -> None:
        if isinstance(argument, tuple | list):
            for at, member in enumerate(argument):
                self._register(f"{name}_{at}", member, arrays)
        elif isinstance(argument, TensorMap):
            self._register(name, argument.array, arrays)
        elif is_array(argument) and _place(array := as_array(argument, name)) not in self._names:
            self._names[_place(array)], arrays[name] = name, dense_copy(to_host(array))
            self._kept.append(array)

    def _by_name(self, argument: Any) -> Any:
        if isinstance(argument, tuple | list):
            return tuple(map(self._by_name, argument))
        if isinstance(argument, TensorMap):
            name = self._names.get(_place(argument.array))
            return TensorMapOf(name, argument.box, argument.swizzle) if name else argument
        if is_array(argument):
            array = as_array(argument, "an argument")
            return self._names.get(_place(array)) or dense_copy(to_host(array))
        return argument

    def _take(self, call: Call) -> None:
        given = self._given
        expected, in_place = expected_outputs(given.reference, call)
        in_place |= set(map(call.array_name, listed(given.in_place)))
        each = (
            given.tolerance
            if isinstance(given.tolerance, Mapping)
            else dict.fromkeys(expected, given.tolerance)
        )
        tolerances = {call.array_name(key): value for key, value in each.items() if value is not None}
        outputs = {}
        for name, answer in expected.items():
            array = call.arrays[name]
            tolerance = tolerances.get(name, default_tolerance(array.dtype))
            if not 0 <= tolerance < 1:
                raise ValueError(f"tolerance is a relative error, from 0 to below 1, not {tolerance!r}")
            outputs[name] = Output(array.shape, array.dtype, float(tolerance))
            if array.dtype.kind == "c":
                expected[name] = answer.astype(np.complex128).view(np.float64)
        variables = {n: to_host(as_array(v, n)) for n, v in (given.variables or {}).items()}
        self._workload = KernelWorkload(call.arrays, expected, outputs, frozenset(in_place), variables)

        fixed = [None if at in self._formulas else value for at, value in enumerate(call.arguments)]
        checks = ", ".join(
            f"{n} to {o.tolerance:g}{' in place' * (n in in_place)}" for n, o in outputs.items()
        )
        described = [call.arrays[a.array] if isinstance(a, TensorMapOf) else a for a in fixed]
        self.problem = f"{outline(resolve(described, call.arrays))}, checking {checks}"
        blanks = expected.keys() - in_place - set(call.read)  # from np.empty, they differ in each process
        inputs = [array for name, array in call.arrays.items() if name not in blanks]
        self.inputs_sum = checksum([*inputs, *variables.values()])
        self.answer_sum = checksum(expected.values())


def _require(space: Any, args: Any, given: KernelOptions) -> None:
    if space is None:
        raise ValueError("a kernel needs a space, such as {'TILE': [16, 32]}")
    if given.reference is None:
        raise ValueError(
            "a kernel needs a reference, or a fast wrong configuration could win: "
            "pass reference=, as a function of the arguments or as the expected output"
        )
    for role in ("grid", "block"):
        if getattr(given, role) is None:
            raise ValueError(f"a kernel needs {role}=, as a number, a tuple or a function of the config")
    if not isinstance(args, tuple | list):
        raise TypeError(f"args must be a tuple of the kernel's arguments, not {type(args).__name__}")


def _source_of(kernel: Any, given: KernelOptions) -> tuple[Source, bool]:
    """And whether it is PTX."""
    options = tuple(given.options.split() if isinstance(given.options, str) else given.options)
    if isinstance(kernel, Kernel):
        source = kernel.cuda or Source(kernel.source, kernel.name)
        named = replace(source, name=given.name or source.name, options=source.options + options)
        return named, kernel.cuda is None
    if isinstance(kernel, os.PathLike) or (isinstance(kernel, str) and kernel.endswith(".cu")):
        path = Path(kernel).expanduser().resolve()
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        return Source(text, kernel_name(text, given.name), (*options, f"-I{path.parent}"), path.name), False
    if not isinstance(kernel, str):
        raise TypeError(f"tune takes an op, a Kernel, CUDA text or its file, not a {type(kernel).__name__}")
    return Source(kernel, kernel_name(kernel, given.name), options), False


def _place(array: Any) -> tuple[Any, ...]:
    return address(array), array.shape, array.strides, array.dtype
