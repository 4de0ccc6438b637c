// From a coordinate of a box of rank RANK to the lane, word and slot that hold it.
#pragma once
#include "lines.cuh"

struct Box {
    int origin[RANK];
    int extents[RANK];
    int strides[RANK];  // in lanes; 0 on broadcast axes and on the last, which is the line
};

struct Place {
    int lane, word, slot;
    bool inside;
};

// COORD is int or long long. The host cannot check coordinates that lie on the GPU without waiting for it,
// so one outside the box is caught here, and reads as NaN.
__device__ inline Place locate(const Box& box, const COORD* coord) {
    int cell[RANK];
    bool inside = true;
#pragma unroll
    for (int axis = 0; axis < RANK; ++axis) {
        COORD index = coord[axis];
        inside &= index >= -box.origin[axis] && index < box.extents[axis] - box.origin[axis];
        cell[axis] = inside ? box.origin[axis] + int(index) : 0;
    }
    int lane = 0;
#pragma unroll
    for (int axis = 0; axis < RANK - 1; ++axis) lane += cell[axis] * box.strides[axis];
    int along = cell[RANK - 1];
    return {lane, along / per_word(FIELD), along % per_word(FIELD), inside};
}

__device__ inline float value_at(const Place& place, u32 word) {
    return place.inside ? decode<FIELD>(word, place.slot) : __int_as_float(0x7fffffff);
}
