"""One call of an op, kept so that several variants can be run, judged and timed on it.

case = wb.ops.gather.case(a, window)
case.verify("staged").ok        # into poisoned outputs, against a reference that is computed once
case.time("staged").median_ms   # on a GPU, and only once it is verified
"""

import functools
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.emulator.run import Run
from workbench.ops import defaults, proofs
from workbench.ops.comparison import Verification, WrongResult, error_of
from workbench.ops.gpu_plan import GpuPlan
from workbench.ops.plan import Choice, EmulatorPlan, steps_of
from workbench.ops.problem import Problem
from workbench.ops.variant import Config, Launch, Unserved
from workbench.runtime import timing
from workbench.runtime.arrays import Array, HostArray, to_host
from workbench.runtime.compiler import CompileError, Source
from workbench.runtime.devices import Device, DeviceChoice, Gpu, choose_device, require_emulator, require_gpu
from workbench.runtime.store import Store, Winner
from workbench.runtime.worker import TIME_LIMIT, shared_worker

if TYPE_CHECKING:
    from workbench.ops.op import Op


class Case:
    def __init__(self, op: "Op", problem: Problem, inputs: Mapping[str, Array]) -> None:
        self.op = op
        self.problem = problem
        self.inputs = inputs
        self._verified: set[tuple[Choice, Device]] = set()

    @functools.cached_property
    def host_inputs(self) -> dict[str, HostArray]:
        return {name: to_host(array) for name, array in self.inputs.items()}

    @functools.cached_property
    def reference(self) -> dict[str, HostArray]:
        with np.errstate(all="ignore"):
            answer = self.problem.reference(**self.host_inputs)
        answers = answer if isinstance(answer, tuple) else (answer,)
        return dict(zip(self.problem.outputs(), map(np.asarray, answers), strict=True))

    def refusal(self, variant: str, device: DeviceChoice = None, config: Config | None = None) -> str | None:
        """Why the variant does not serve this case on that device; None if it does."""
        try:
            self.launches(variant, device, config)
        except Unserved as reason:
            return str(reason)
        return None

    def launches(
        self, variant: str | None = None, device: DeviceChoice = None, config: Config | None = None
    ) -> tuple[Launch, ...]:
        chosen = self._device(device)
        choice = self.choose(chosen, variant, config)
        return choice.variant.plan(self.problem, chosen.target, dict(choice.config))

    def default_variant(self, device: DeviceChoice = None) -> str:
        return self.choose(self._device(device)).variant.name

    def choose(
        self,
        device: Device,
        variant: str | None = None,
        config: Config | None = None,
        source: str | None = None,
    ) -> Choice:
        """What the caller named, or else the default, which on a GPU has passed its proof."""
        if variant is not None:
            return self.op.choice(variant, config, source)
        if config is not None or source is not None:
            raise ValueError(
                f"config and source belong to one variant; name it: {', '.join(self.op.variants)}"
            )
        if isinstance(device, Gpu):
            choices = defaults.for_gpu(self.op.name, self.op.ladder, self.problem, device)
        else:
            choices = defaults.for_emulator(self.op.ladder, self.op.emulated)
        reasons: list[Exception] = []
        for choice in choices:
            try:
                steps_of(choice, self.problem, device.target)
                self.require_proof(choice, device)
            except Unserved as reason:
                reasons.append(reason)
            except (WrongResult, CompileError) as reason:
                warnings.warn(f"{reason}\nTrying the next variant.", RuntimeWarning, stacklevel=4)
                reasons.append(reason)
            else:
                return choice
        kind = Unserved if all(isinstance(reason, Unserved) for reason in reasons) else WrongResult
        raise kind(
            "\n  ".join([f"no variant of {self.op.name} can run this on {device.name}:", *map(str, reasons)])
        )

    def verify(
        self,
        variant: str | None = None,
        device: DeviceChoice = None,
        config: Config | None = None,
        source: str | None = None,
        check: bool = True,
        profile: bool = True,
        blocks: Sequence[int] | None = None,
        time_limit: float = TIME_LIMIT,
    ) -> Verification:
        """Runs into poisoned outputs and compares. On a GPU, edited or unproven code runs in the worker."""
        chosen = self._device(device)
        choice = self.choose(chosen, variant, config, source)
        run = None
        if isinstance(chosen, Gpu):
            trusted = source is None and (
                (choice, chosen) in self._verified or proofs.passed(self, choice, chosen)
            )
            outputs = self._run_on_gpu(choice, chosen, None if trusted else time_limit)
        elif profile:
            outputs, run = EmulatorPlan(choice, self.problem, chosen).profile(self.inputs, check, blocks)
        else:
            outputs = EmulatorPlan(choice, self.problem, chosen).run(self.inputs, check)
        return self._judge(choice, chosen, outputs, run)

    def profile(
        self,
        variant: str | None = None,
        device: DeviceChoice = None,
        config: Config | None = None,
        source: str | None = None,
        check: bool = True,
        blocks: Sequence[int] | None = None,
    ) -> Run:
        emulator = require_emulator(device)
        choice = self.choose(emulator, variant, config, source)
        return EmulatorPlan(choice, self.problem, emulator).profile(self.inputs, check, blocks)[1]

    def time(
        self,
        variant: str | None = None,
        device: DeviceChoice = None,
        config: Config | None = None,
        source: str | None = None,
        samples: int = timing.SAMPLES,
    ) -> timing.Timing:
        """Verifies, then times. Raises `WrongResult` rather than time a wrong kernel."""
        card = require_gpu(device, self.inputs.values())
        choice = self.choose(card, variant, config, source)
        if source is None:
            return self._measure({choice.variant.name: choice}, card, samples)[choice.variant.name]
        self._require_right(choice, card)
        measured: timing.Timing = self._in_worker(_time, choice, card, TIME_LIMIT, samples)
        return measured

    def race(
        self,
        variants: Iterable[str] | None = None,
        device: DeviceChoice = None,
        samples: int = timing.SAMPLES,
    ) -> dict[str, timing.Timing]:
        """Verifies the variants (by default all that serve this case), then times them in turn."""
        card = require_gpu(device, self.inputs.values())
        names = [v for v in self.op.variants if not self.refusal(v, card)] if variants is None else variants
        return self._measure({name: self.op.choice(name) for name in names}, card, samples)

    def remember_winner(self, variant: str, config: Config, ms: float, device: DeviceChoice = None) -> None:
        """Makes this the default for this problem on this card, here and in later processes."""
        card = require_gpu(device, self.inputs.values())
        choice = self.op.choice(variant, config)
        self.require_proof(choice, card)
        winner = Winner(choice.variant.name, dict(choice.config), choice.variant.source_hash, ms)
        Store(card.name).save_winner(defaults.winner_key(self.op.name, self.problem), winner)
        self.op.forget_plans()

    def require_proof(self, choice: Choice, device: Device) -> None:
        """On a GPU, code that has never run on this kind of card is first tried in the worker, once."""
        if isinstance(device, Gpu):
            proofs.require(self, choice, device)

    def sources(self, choice: Choice, device: Device) -> list[Source]:
        """The code that would run. Raises `Unserved`."""
        return [step.source for step in steps_of(choice, self.problem, device.target) if step.source]

    def with_inputs(self, inputs: Mapping[str, Array]) -> "Case":
        """The same problem on other values, of the same shapes and dtypes."""
        return Case(self.op, self.problem, inputs)

    def _require_right(self, choice: Choice, device: Gpu) -> None:
        if (choice, device) not in self._verified:
            result = self.verify(choice.variant.name, device, dict(choice.config), choice.source)
            if not result.ok:
                raise WrongResult(f"{result!r}. A wrong kernel is not timed")

    def _measure(self, choices: Mapping[str, Choice], device: Gpu, samples: int) -> dict[str, timing.Timing]:
        for choice in choices.values():
            if not self.sources(choice, device):
                raise ValueError("the problem is empty, so there is nothing to time")
            self._require_right(choice, device)
        plans = {name: GpuPlan(choice, self.problem, device, self.inputs) for name, choice in choices.items()}
        return timing.measure(
            {name: plan.candidate(self.inputs) for name, plan in plans.items()}, device, samples
        )

    def _run_on_gpu(self, choice: Choice, device: Gpu, time_limit: float | None) -> dict[str, HostArray]:
        """In the worker if there is a time limit."""
        if time_limit is None:
            return _run_poisoned(GpuPlan(choice, self.problem, device, self.inputs), self.inputs)
        outputs: dict[str, HostArray] = self._in_worker(_run_poisoned, choice, device, time_limit)
        return outputs

    def _in_worker(self, action: Any, choice: Choice, device: Gpu, time_limit: float, *args: Any) -> Any:
        named = (
            choice.variant.name,
            dict(choice.config),
            choice.source,
        )  # a Variant's functions may not pickle
        job = action, self.op, named, self.problem, device, self.host_inputs, *args
        return shared_worker(device.index).run(_with_plan, *job, time_limit=time_limit)

    def _judge(
        self, choice: Choice, device: Device, outputs: Mapping[str, HostArray], run: Run | None = None
    ) -> Verification:
        tolerances = {name: output.tolerance for name, output in self.problem.outputs().items()}
        errors = {
            name: error_of(outputs[name], self.reference[name], tolerances[name]) for name in tolerances
        }
        result = Verification(
            choice.variant.name, device.name, outputs, self.reference, errors, tolerances, run
        )
        if result.ok:
            self._verified.add((choice, device))
        return result

    def _device(self, device: DeviceChoice) -> Device:
        return choose_device(device, self.inputs.values())


def _with_plan(
    action: Any, op: "Op", named: Any, problem: Problem, device: Gpu, inputs: Mapping[str, Array], *args: Any
) -> Any:
    return action(GpuPlan(op.choice(*named), problem, device, inputs), inputs, *args)


def _run_poisoned(plan: GpuPlan, inputs: Mapping[str, Array]) -> dict[str, HostArray]:
    return plan.run_to_host(inputs, poisoned=True)


def _time(plan: GpuPlan, inputs: Mapping[str, Array], samples: int) -> timing.Timing:
    return timing.measure({"only": plan.candidate(inputs)}, plan.device, samples)["only"]
