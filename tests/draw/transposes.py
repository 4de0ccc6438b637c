"""A tiled transpose, as the tests of the inspector bend it."""

import numpy as np

import workbench as wb

TILED = """__global__ void transpose(const float* a, float* b, int n) {
  __shared__ float tile[32][32];
  int x = threadIdx.x, y = threadIdx.y, left = blockIdx.x * 32, top = blockIdx.y * 32;
  tile[y][x] = a[(top + y) * n + left + x];
  __syncthreads();
  b[(left + y) * n + top + x] = tile[x][y];
}"""
RACY = TILED.replace("__syncthreads();", "")


def profile(source=TILED, n=64, **options):
    a = np.arange(n * n, dtype=np.float32).reshape(n, n)
    return wb.Kernel(source).profile((n // 32, n // 32), (32, 32), (a, np.zeros_like(a), n), **options)
