// The benchmark's own instruments: judges that read every element of an output, and a copy.
// A judge's thread writes its two sums to `sums`, and the host adds those up.

__device__ long long first_index() { return (long long)blockIdx.x * blockDim.x + threadIdx.x; }
__device__ long long all_threads() { return (long long)gridDim.x * blockDim.x; }

struct Float32 {
  float bits;
  __device__ float value() const { return bits; }
};

struct Float16 {
  unsigned short bits;
  __device__ float value() const {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(bits));
    return wide;
  }
};

struct Bfloat16 {
  unsigned short bits;
  __device__ float value() const { return __uint_as_float((unsigned)bits << 16); }
};

// The squares of the error, and of the reference, which is f32.
template <class Element>
__global__ void squares(const unsigned char* output, const unsigned char* reference, long long count,
                        double* sums) {
  double error = 0, size = 0;
  for (long long i = first_index(); i < count; i += all_threads()) {
    double expected = ((const float*)reference)[i];
    double gap = ((const Element*)output)[i].value() - expected;
    error += gap * gap;
    size += expected * expected;
  }
  sums[2 * first_index()] = error;
  sums[2 * first_index() + 1] = size;
}

// The bytes that differ, and the bytes seen.
__global__ void differences(const unsigned char* output, const unsigned char* reference, long long count,
                            double* sums) {
  long long different = 0, seen = 0;
  for (long long i = first_index(); i < count; i += all_threads()) {
    different += output[i] != reference[i];
    ++seen;
  }
  sums[2 * first_index()] = different;
  sums[2 * first_index() + 1] = seen;
}

__global__ void copy_chunks(const unsigned char* source, unsigned char* target, long long chunks) {
  long long i = first_index();
  if (i < chunks) ((uint4*)target)[i] = ((const uint4*)source)[i];
}
