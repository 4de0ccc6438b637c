// A warp per row, and the whole warp on each block in turn. Neighbouring lanes read neighbouring bytes.
#include "blocks.cuh"

__global__ void quant_matvec(const u8* data, const float* x, float* y, int rows, int columns) {
    long long row = warp_in_grid();
    if (row >= rows) return;
    const u8* blocks = data + row * (columns / Type::SIZE) * Type::BYTES;

    float sum = 0;
    for (int first = 0; first < columns; first += WARP_SPAN) {
#pragma unroll 1
        for (int i = lane_index(); i < WARP_SPAN; i += LANES)
            if (first + i < columns) sum += weight_at(blocks, first + i) * x[first + i];
    }
    store_warp_sum(y + row, sum);
}
