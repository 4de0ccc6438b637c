"""What each card has passed and won. One small file an entry, so processes share it with no lock."""

import contextlib
import re
from dataclasses import asdict, dataclass
from pathlib import Path

from workbench.runtime.files import cache_directory, read_record, write_record


@dataclass(frozen=True)
class Proof:
    """How some compiled code fared against its reference."""

    subject: str  # what was tried, in words
    passed: bool
    reason: str = ""  # for a failure


@dataclass(frozen=True)
class Winner:
    variant: str
    config: dict[str, int]
    source_hash: str  # it stops being the winner when its source changes
    ms: float


_unsaved: dict[Path, Proof] = {}  # with a read-only cache, a proof still lasts as long as the process


def card_slug(card: str) -> str:
    """`nvidia-h100-80gb-hbm3` for `NVIDIA H100 80GB HBM3`."""
    return "-".join(re.findall(r"[a-z0-9]+", card.lower()))


class Store:
    """Keys are digests (`files.digest`) of whatever the entry depends on."""

    def __init__(self, card: str) -> None:
        self.directory = cache_directory() / "cards" / card_slug(card)

    def proof_path(self, key: str) -> Path:
        return self.directory / "proofs" / f"{key}.json"

    def proof(self, key: str) -> Proof | None:
        path = self.proof_path(key)
        record = read_record(path)
        return Proof(**record) if record else _unsaved.get(path)

    def save_proof(self, key: str, proof: Proof) -> None:
        path = self.proof_path(key)
        _unsaved[path] = proof
        with contextlib.suppress(OSError):
            write_record(path, asdict(proof))
            del _unsaved[path]

    def proofs(self) -> list[Proof]:
        found = (self.proof(path.stem) for path in sorted(self.directory.glob("proofs/*.json")))
        return [proof for proof in found if proof]

    def winner(self, key: str) -> Winner | None:
        record = read_record(self.directory / "winners" / f"{key}.json")
        return Winner(**record) if record else None

    def save_winner(self, key: str, winner: Winner) -> None:
        write_record(self.directory / "winners" / f"{key}.json", asdict(winner))
