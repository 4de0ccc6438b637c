// A warp decodes a block. Neighbouring lanes read neighbouring bytes and write neighbouring values.
#include "blocks.cuh"

__global__ void dequantize(const u8* data, float* values, long long count) {
    long long first = warp_in_grid() * WARP_SPAN;

#pragma unroll 1
    for (int i = lane_index(); i < WARP_SPAN; i += LANES)
        if (first + i < count) values[first + i] = weight_at(data, first + i);
}
