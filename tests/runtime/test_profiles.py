import pickle

import numpy as np
import pytest

import workbench as wb

CHASE = """__device__ int launches;
__global__ void chase(int* at, const float* x, float* y) {
  int i = blockIdx.x;
  y[i] = x[at[i] + *(volatile int*)&launches];
  at[i] = 0;
  printf("%d", i);
}"""


def test_a_retrace_starts_from_what_the_launch_did_and_leaves_no_mark(capsys):
    kernel, at, y = wb.Kernel(CHASE), np.array([3, 1, 4], np.int32), np.zeros(3, np.float32)
    kernel.write("launches", 2, device="emulator")
    run = kernel.profile(3, 1, (at, np.arange(8, dtype=np.float32), y), blocks=[0])
    kernel.write("launches", 0, device="emulator")
    y[:] = -1
    capsys.readouterr()
    for each in (run, run, pickle.loads(pickle.dumps(run))):
        assert each.retraced([2]).touched("x")["element"].tolist() == [6]
    assert (y.tolist(), capsys.readouterr().out) == ([-1, -1, -1], "")


def test_overlapping_arrays_are_not_replayed_apart():
    x = np.zeros(8, np.float32)
    run = wb.Kernel(CHASE).profile(3, 1, (np.zeros(3, np.int32), x, x[4:]), blocks=[0])
    with pytest.raises(ValueError, match=r"blocks=\[2\]"):
        run.retraced([2])
