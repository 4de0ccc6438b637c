from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.runtime.fake_gpu.fixture import cupy, fake_installed  # noqa: F401


@pytest.fixture
def log(tmp_path):
    return tmp_path / "trials.jsonl"


@pytest.fixture(scope="session")
def warm():
    """Options for a run whose worker has started already: an executor's workers outlive a run."""
    with ThreadPoolExecutor(1) as executor:
        yield {"executor": executor, "device": "emulator", "workers": 1}
