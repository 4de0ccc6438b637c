// A thread decodes a whole block. Neighbouring lanes are a block apart, so no access is coalesced.
#include "blocks.cuh"

__global__ void dequantize(const u8* data, float* values, long long count) {
    long long block = thread_in_grid();
    if (block * Type::SIZE >= count) return;

#pragma unroll 1
    for (int i = 0; i < Type::SIZE; ++i)
        values[block * Type::SIZE + i] = Type::value(data + block * Type::BYTES, i);
}
