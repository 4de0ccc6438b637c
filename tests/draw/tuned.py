"""A kernel to tune, whose tiles are plain to see. A WIDTH that does not divide the array leaves an edge."""

import numpy as np

SOURCE = """
__global__ void twice(const float* x, float* y, int columns) {
  int row = blockIdx.y * HEIGHT + threadIdx.y, column = blockIdx.x * WIDTH + threadIdx.x;
  y[row * columns + column] = 2 * x[row * columns + column];
}
"""


def task(rows=64, columns=96):
    x = np.random.default_rng(0).random((rows, columns), np.float32)
    return {
        "args": (x, np.zeros_like(x), columns),
        "reference": 2 * x,
        "grid": lambda c: (columns // c["WIDTH"], rows // c["HEIGHT"]),
        "block": ("WIDTH", "HEIGHT"),
        "device": "emulator",
    }
