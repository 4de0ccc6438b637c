"""An op: one computation, with a ladder of variants that run on either device."""

import inspect
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from workbench.emulator.run import Run
from workbench.ops.case import Case
from workbench.ops.comparison import Verification
from workbench.ops.gpu_plan import GpuPlan
from workbench.ops.plan import Choice, EmulatorPlan
from workbench.ops.problem import Arguments, Output, Problem
from workbench.ops.variant import Config, Variant
from workbench.runtime import gpu
from workbench.runtime.arrays import Array, as_array, is_array, on_gpu, to_host
from workbench.runtime.devices import DeviceChoice, Gpu, choose_device
from workbench.runtime.timing import Timing

Describe: TypeAlias = Callable[..., tuple[Problem, Mapping[str, Array]]]
Examples: TypeAlias = Callable[[np.random.Generator], Mapping[str, Arguments]]
Sized: TypeAlias = Callable[[int, np.random.Generator], Arguments]

_MOST_PLANS = 1024
_CALL_OPTIONS = """\
variant: one of those above. The default serves the problem and the card.
config: values from the variant's tuning space.
source: an edited copy of the variant's .cu text.
device: "auto", "gpu" or "emulator". The default is WORKBENCH_DEVICE, else "auto".
out: an array to write the result to, or a tuple of them.
check: False turns the emulator's hazard checks off."""


class Op:
    """Call it like a function. NumPy in gives NumPy out; arrays on a GPU give CuPy arrays there."""

    def __init__(
        self,
        describe: Describe,
        variants: Sequence[Variant[Any]],
        examples: Examples,
        sized: Sized,
        emulated: str | None,
    ) -> None:
        self.name = self.__name__ = self.__qualname__ = describe.__name__
        self.__module__ = describe.__module__
        self.describe = describe
        self.ladder = tuple(variants)
        self.variants = tuple(variant.name for variant in variants)
        self.emulated = emulated and self.variant(emulated).name
        self._examples, self._sized = examples, sized
        self._plans: dict[tuple[Any, ...], EmulatorPlan | GpuPlan] = {}
        self.__signature__ = _signature(describe)
        ideas = "\n".join(f"{variant.name}: {variant.idea}" for variant in variants)
        self.__doc__ = "\n\n".join(
            [
                f"{self.name}{self.__signature__}",
                inspect.getdoc(describe) or "",
                "Variants, simplest first:\n" + textwrap.indent(ideas, "    "),
                "Options:\n" + textwrap.indent(_CALL_OPTIONS, "    "),
            ]
        )

    def __call__(
        self,
        *args: Any,
        variant: str | None = None,
        config: Config | None = None,
        source: str | None = None,
        device: DeviceChoice = None,
        out: Any = None,
        check: bool = True,
        **kwargs: Any,
    ) -> Any:
        problem, inputs = self.describe(*args, **kwargs)
        chosen = choose_device(device, inputs.values())
        key = problem, chosen, variant, repr(config) if config else None, source
        plan = self._plans.get(key)
        if plan is None:
            case = Case(self, problem, inputs)
            choice = case.choose(chosen, variant, config or None, source)
            case.require_proof(choice, chosen)
            if len(self._plans) >= _MOST_PLANS:
                self.forget_plans()
            plan = (
                GpuPlan(choice, problem, chosen, inputs)
                if isinstance(chosen, Gpu)
                else EmulatorPlan(choice, problem, chosen)
            )
            self._plans[key] = plan
        targets = {} if out is None else _targets(out, plan.outputs)
        resident = any(map(on_gpu, inputs.values())) or any(map(on_gpu, targets.values()))
        if isinstance(plan, GpuPlan):
            results = plan.run(inputs, targets) if resident else plan.run_to_host(inputs)
        else:
            results = plan.run(inputs, check)
            if resident and out is None:
                results = {name: gpu.cupy().asarray(result) for name, result in results.items()}
        if out is None:
            return tuple(results.values()) if len(results) > 1 else next(iter(results.values()))
        for name, target in targets.items():
            if results[name] is not target:
                target[...] = gpu.cupy().asarray(results[name]) if on_gpu(target) else to_host(results[name])
        return out

    def case(self, *args: Any, **kwargs: Any) -> Case:
        """These arguments, validated and kept, to run several variants on."""
        return Case(self, *self.describe(*args, **kwargs))

    def verify(self, *args: Any, **kwargs: Any) -> Verification:
        """Runs into poisoned outputs, and compares with the reference. Options are those of `Case.verify`."""
        result: Verification = self._on_case(Case.verify, args, kwargs)
        return result

    def profile(self, *args: Any, **kwargs: Any) -> Run:
        """The emulator's trace and counters for this call. Options are those of `Case.profile`."""
        run: Run = self._on_case(Case.profile, args, kwargs)
        return run

    def time(self, *args: Any, **kwargs: Any) -> Timing:
        """The median and quartiles on a GPU, once verified. Options are those of `Case.time`."""
        timing: Timing = self._on_case(Case.time, args, kwargs)
        return timing

    def variant(self, name: str) -> Variant[Any]:
        for variant in self.ladder:
            if _plain(variant.name) == _plain(name):
                return variant
        raise ValueError(f"{self.name} has no variant {name!r}; it has {', '.join(self.variants)}")

    def choice(self, variant: str, config: Config | None = None, source: str | None = None) -> Choice:
        if not isinstance(config, Mapping | None):
            raise TypeError(f"config must be a dict such as {{'TILE': 32}}, not {config!r}")
        if not isinstance(source, str | None):
            raise TypeError(f"source must be CUDA text, not a {type(source).__name__}")
        return Choice(self.variant(variant), tuple(sorted((config or {}).items())), source)

    def examples(self, seed: int = 0) -> Mapping[str, Arguments]:
        """Small, ragged calls that between them reach every edge of the op."""
        return self._examples(np.random.default_rng(seed))

    def sized(self, size: int, seed: int = 0) -> Arguments:
        """A typical call with about `size` elements in its largest operand."""
        return self._sized(size, np.random.default_rng(seed))

    def forget_plans(self) -> None:
        """Makes the next call choose its variant, and read its source, afresh."""
        self._plans = {}

    def __repr__(self) -> str:
        return f"<op {self.name}, with variants {', '.join(self.variants)}>"

    def __reduce__(self) -> str:
        return self.name

    def _on_case(self, method: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        options = {name: kwargs.pop(name) for name in inspect.signature(method).parameters if name in kwargs}
        return method(self.case(*args, **kwargs), **options)


def define_op(
    *, variants: Sequence[Variant[Any]], examples: Examples, sized: Sized, emulated: str | None = None
) -> Callable[[Describe], Op]:
    """Makes an op of a function that validates its arguments into a problem and named input arrays.

    `emulated` names the variant that the emulator runs quickest, if that is not the first.
    """
    return lambda describe: Op(describe, variants, examples, sized, emulated)


def _plain(name: object) -> str:
    return re.sub(r"[\s_-]", "", str(name)).lower()


def _signature(describe: Describe) -> inspect.Signature:
    call = inspect.signature(Op.__call__).parameters.values()
    parameters = [
        *inspect.signature(describe).parameters.values(),
        *(p for p in call if p.kind is p.KEYWORD_ONLY),
    ]
    return inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters])


def _targets(out: Any, outputs: Mapping[str, Output]) -> dict[str, Array]:
    given = out if isinstance(out, (tuple, list)) else (out,)
    if len(given) != len(outputs):
        raise ValueError(f"out must hold one array for each of {', '.join(outputs)}, and holds {len(given)}")
    targets = {}
    for (name, output), value in zip(outputs.items(), given, strict=True):
        target = targets[name] = value if on_gpu(value) else _writable(value, name)
        if target.shape != output.shape or target.dtype != output.dtype:
            raise ValueError(
                f"out for {name} must be {output.dtype}{list(output.shape)}, "
                f"not {target.dtype}{list(target.shape)}"
            )
    return targets


def _writable(value: Any, name: str) -> Array:
    if not is_array(value):
        raise TypeError(f"out for {name} must be an array, not a {type(value).__name__}")
    target = as_array(value, name)
    if isinstance(target, np.ndarray) and not target.flags.writeable:
        raise ValueError(f"out for {name} is read-only")
    return target
