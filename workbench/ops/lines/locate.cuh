// From a coordinate of a box of rank RANK to the lane, word and slot that hold it.
#pragma once
#include "lines.cuh"

struct Box {
    int origin[RANK];
    int strides[RANK];  // in lanes; 0 on broadcast axes and on the last, which is the line
};

struct Place {
    int lane, word, slot;
};

__device__ inline Place locate(const Box& box, const int* coord) {
    int lane = 0;
#pragma unroll
    for (int axis = 0; axis < RANK - 1; ++axis) lane += (box.origin[axis] + coord[axis]) * box.strides[axis];
    int along = box.origin[RANK - 1] + coord[RANK - 1];
    return {lane, along / per_word(FIELD), along % per_word(FIELD)};
}
