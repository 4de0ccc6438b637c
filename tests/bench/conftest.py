from tests.runtime.fake_gpu.fixture import cupy, fake_installed  # noqa: F401
