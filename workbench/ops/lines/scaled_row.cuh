// One row of y[r] = sum over k of weight[r, k] * scale[r, k / GROUP] * x[k], a box of scales at a time.
#pragma once
#include "lines.cuh"

constexpr int BOX_WORDS = LINES * WORDS;
constexpr long long WORD_COLUMNS = (long long)per_word(SCALE_FIELD) * GROUP;  // under one word of scales
constexpr int RUN = gcd(GROUP, per_word(FIELD));  // neighbouring weights that share a word and a scale

// This lane's part of the columns whose scales are in `lines`: the box that starts at word `first_word`.
template <typename Lines>
__device__ float box_sum(const u32* row_weights, const Lines& lines, int first_word, const float* x,
                         int columns) {
    int first = first_word * WORD_COLUMNS;
    int end = min((long long)columns, first + BOX_WORDS * WORD_COLUMNS);
    float sum = 0;
    for (int step = first; step < end; step += LANES * RUN) {
        // Lanes past the end still take part in the read, which may be a shuffle.
        int column = step + lane_index() * RUN;
        int cell = (min(column, end - 1) - first) / GROUP;
        int word = cell / per_word(SCALE_FIELD), slot = cell % per_word(SCALE_FIELD);
        float scale = decode<SCALE_FIELD>(lines.read(word / WORDS, word % WORDS), slot);
        if (column >= end) continue;

        u32 packed = row_weights[column / per_word(FIELD)];
#pragma unroll
        for (int i = 0; i < RUN; ++i)
            sum += decode<FIELD>(packed, column % per_word(FIELD) + i) * scale * x[column + i];
    }
    return sum;
}
