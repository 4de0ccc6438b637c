"""A case's data on disk. Whichever process needs a part first makes it, so spare cores can work ahead."""

import os
import pickle
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from workbench.bench.peers import Peer
from workbench.bench.peers.peer import Arrays
from workbench.bench.recipes import Recipe
from workbench.runtime.files import digest


@dataclass(eq=False)
class Shelf:
    recipe: Recipe
    root: Path  # private to the run
    seed: int

    @property
    def folder(self) -> Path:
        return self.root / digest(self.recipe.op.name, self.recipe.name)

    def inputs(self) -> Arrays:
        return self._kept("inputs", lambda: self.recipe.case(np.random.default_rng(self.seed)).host_inputs)

    def reference(self, inputs: Arrays) -> Arrays:
        """The op's own f64 reference, in full, kept as f32 or, for an exact output, in its dtype."""

        def rounded() -> Arrays:
            case = self.recipe.blank().with_inputs(inputs)
            return {
                name: case.reference[name].astype(np.float32 if output.tolerance else output.dtype, order="C")
                for name, output in case.problem.outputs().items()
            }

        return self._kept("reference", rounded)

    def operands(self, peer: Peer, inputs: Arrays) -> Arrays:
        convert = peer.operands
        return inputs if convert is None else self._kept(digest(peer.name), lambda: convert(inputs))

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _kept(self, name: str, make: Callable[[], Arrays]) -> Arrays:
        path = self.folder / name
        if path.exists():
            with path.open("rb") as file:
                arrays: Arrays = pickle.load(file)
            return arrays
        arrays = make()
        self.folder.mkdir(exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        with partial.open("wb") as file:
            pickle.dump(arrays, file, pickle.HIGHEST_PROTOCOL)
        partial.replace(path)
        return arrays
