"""Before a process trusts code on a GPU, the code proves itself in the worker, once for each kind of card."""

from typing import TYPE_CHECKING

import numpy as np

from workbench.ops.comparison import WrongResult
from workbench.ops.plan import Choice
from workbench.ops.variant import Unserved
from workbench.runtime.devices import Gpu
from workbench.runtime.files import digest
from workbench.runtime.store import Proof, Store
from workbench.runtime.worker import WorkerFailure

if TYPE_CHECKING:
    from workbench.ops.case import Case


def passed(case: "Case", choice: Choice, device: Gpu) -> bool:
    proof = Store(device.name).proof(_key(case, choice, device))
    return proof is not None and proof.passed


def require(case: "Case", choice: Choice, device: Gpu) -> None:
    """Raises `WrongResult` if the code fails its proof, now or ever before."""
    if not case.sources(choice, device):
        return
    store, key = Store(device.name), _key(case, choice, device)
    proof = store.proof(key)
    if proof is None:
        proof = _prove(_trial(case, choice, device), choice, device)
        store.save_proof(key, proof)
    if not proof.passed:
        raise WrongResult(
            f"{proof.subject} failed its proof on {device.name}: {proof.reason}\n"
            f"To have it tried again, delete {store.proof_path(key)}"
        )


def _prove(case: "Case", choice: Choice, device: Gpu) -> Proof:
    edited = "" if choice.source is None else "an edited copy of "
    subject = f"{edited}variant {choice.variant.name!r} of {case.op.name}"
    try:
        result = case.verify(choice.variant.name, device, dict(choice.config), choice.source)
    except WorkerFailure as failure:
        return Proof(subject, False, str(failure))
    return Proof(subject, result.ok, "" if result.ok else repr(result))


def _trial(case: "Case", choice: Choice, device: Gpu) -> "Case":
    """The op's largest example that runs the same code, or else this problem with random values.

    The caller's own values could hide a fault (zeros) or feign one (a sum that cancels, infinite scales).
    """
    wanted = case.sources(choice, device), _dtypes(case)
    examples = (case.op.case(*each.args, **each.kwargs) for each in case.op.examples().values())
    for example in sorted(examples, key=lambda example: -example.problem.bytes_moved()):
        try:
            if (example.sources(choice, device), _dtypes(example)) == wanted:
                return example
        except Unserved:
            continue
    rng = np.random.default_rng(0)
    return case.with_inputs(
        {name: case.problem.random_input(name, given, rng) for name, given in case.inputs.items()}
    )


def _dtypes(case: "Case") -> list[str]:
    return [np.dtype(each.dtype).name for each in (*case.inputs.values(), *case.problem.outputs().values())]


def _key(case: "Case", choice: Choice, device: Gpu) -> str:
    code = [source.key(device.arch) or repr(source) for source in case.sources(choice, device)]
    return digest(case.op.name, choice.variant.name, code, _dtypes(case))
