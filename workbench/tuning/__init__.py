"""Find a kernel's fastest right configuration in few trials.

Names load on first use, so that a worker process imports only what it runs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from workbench.tuning.log import LogInUse
    from workbench.tuning.result import NoWinner, Result
    from workbench.tuning.search import Search
    from workbench.tuning.trial import Trial
    from workbench.tuning.tuner import Tuner, tune

__all__ = ["LogInUse", "NoWinner", "Result", "Search", "Trial", "Tuner", "tune"]
_HOMES = dict(zip(__all__, ("log", "result", "result", "search", "trial", "tuner", "tuner"), strict=True))


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
