"""Find a kernel's fastest configuration in few trials."""

from workbench.tuning.search import Search

__all__ = ["Search"]
