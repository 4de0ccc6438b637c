// Each warp loads the lines into its lanes' registers, and each thread reads one value by shuffle.
#include "locate.cuh"

__global__ void read_lines(const u32* words, const COORD* coords, float* values, Box box, int count) {
    RegisterLines lines;
    lines.load(words, LINES * WORDS);

    // A thread with nothing to read stays for the shuffles: others may need its line.
    long long reader = thread_in_grid();
    Place place = reader < count ? locate(box, coords + reader * RANK) : Place{};
    u32 word = lines.read(place.lane, place.word);
    if (reader < count) values[reader] = value_at(place, word);
}
