// Each warp loads the lines into its own part of shared memory, and each thread reads one value there.
#include "locate.cuh"

__global__ void read_lines(const u32* words, const COORD* coords, float* values, Box box, int count) {
    extern __shared__ u32 shared[];
    SharedLines lines(shared);
    lines.load(words, LINES * WORDS);
    __syncwarp();  // only this warp reads them, so the rest of the block need not wait

    long long reader = thread_in_grid();
    if (reader >= count) return;
    Place place = locate(box, coords + reader * RANK);
    values[reader] = value_at(place, lines.read(place.lane, place.word));
}
