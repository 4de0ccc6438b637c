// A warp per row, and a thread per block. Neighbouring lanes are a block apart, in the row and in x.
#include "blocks.cuh"

__global__ void quant_matvec(const u8* data, const float* x, float* y, int rows, int columns) {
    long long row = warp_in_grid();
    if (row >= rows) return;
    const u8* blocks = data + row * (columns / Type::SIZE) * Type::BYTES;

    float sum = 0;
    for (int first = lane_index() * Type::SIZE; first < columns; first += LANES * Type::SIZE) {
#pragma unroll 1
        for (int i = 0; i < Type::SIZE; ++i) sum += weight_at(blocks, first + i) * x[first + i];
    }
    store_warp_sum(y + row, sum);
}
