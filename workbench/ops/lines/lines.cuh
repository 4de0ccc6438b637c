// Plane lines: lane t holds line t of a box, as WORDS words. The two structs differ in how a lane
// gets at a word that another lane loaded. LINES and WORDS are macros.
#pragma once
#include "fields.cuh"

// Word `word` of this lane's line. Words outside the operand load as 0.
__device__ inline u32 own_word(const u32* operand, int operand_words, int word) {
    int index = lane_index() * WORDS + word;
    return lane_index() < LINES && index < operand_words ? operand[index] : 0;
}

struct RegisterLines {
    u32 line[WORDS];

    __device__ void load(const u32* operand, int operand_words) {
#pragma unroll
        for (int word = 0; word < WORDS; ++word) line[word] = own_word(operand, operand_words, word);
    }

    // The owner cannot know which word each reader wants, so it offers them all and the reader keeps one.
    // The whole warp must call this together.
    __device__ u32 read(int lane, int word) const {
        u32 kept = 0;
#pragma unroll
        for (int offered = 0; offered < WORDS; ++offered) {
            u32 received = __shfl_sync(ALL_LANES, line[offered], lane);
            if (offered == word) kept = received;
        }
        return kept;
    }
};

struct SharedLines {
    u32* plane;  // this warp's LINES * WORDS words

    __device__ explicit SharedLines(u32* shared) : plane(shared + threadIdx.x / LANES * LINES * WORDS) {}

    __device__ void load(const u32* operand, int operand_words) {
        if (lane_index() >= LINES) return;
        for (int word = 0; word < WORDS; ++word)
            plane[lane_index() * WORDS + word] = own_word(operand, operand_words, word);
    }

    __device__ u32 read(int lane, int word) const { return plane[lane * WORDS + word]; }
};
