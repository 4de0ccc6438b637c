// Wider tiles and four warps. A value fetched for a 128x128 tile is used 128 times, where the plan's
// kernel used it 16 times. It arrives in 16-byte chunks, and the block waits for every step's loads.
#include "four_warps.cuh"

template <int HEIGHT, int WIDTH>
struct __align__(16) PaddedTile {
    static constexpr int ROWS = HEIGHT, COLUMNS = WIDTH;

    // ldmatrix reads one chunk from each of 8 rows. A spare chunk per row moves them to different banks.
    Element cells[ROWS][COLUMNS + CHUNK];

    __device__ Element* at(int row, int column) { return &cells[row][column]; }

    __device__ void copy_chunk(int row, int column, const Element* source, bool inside) {
        *(uint4*)at(row, column) = inside ? __ldg((const uint4*)source) : make_uint4(0, 0, 0, 0);
    }
};

template <Product P>
__device__ __forceinline__ void compute_tile(Inputs inputs, Outputs outputs, Shape shape, const Tile& tile) {
    auto& stage = Stage<P, PaddedTile>::number(0);
    Sums sums = {};
    for (int r = tile.begin; r < tile.end; r += STEP) {
        stage.load(inputs, shape, tile, r);
        __syncthreads();  // every warp's chunks are there
        stage.multiply(sums);
        __syncthreads();  // every warp has read them
    }
    store_tile<P>(sums, outputs, shape, tile);
}
