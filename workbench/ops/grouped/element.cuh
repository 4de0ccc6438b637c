// The type of x, w, dy and dx, chosen by -DELEMENT=F16, BF16 or F32. Sums are always f32.
#pragma once

#define F16 1
#define BF16 2
#define F32 3

#if ELEMENT == F32
typedef float Element;
__device__ inline float widen(Element value) { return value; }
__device__ inline Element narrow(float value) { return value; }

#elif ELEMENT == F16
#define PTX_TYPE "f16"
typedef unsigned short Element;
__device__ inline float widen(Element bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}
__device__ inline Element narrow(float value) {
    Element bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

#elif ELEMENT == BF16
#define PTX_TYPE "bf16"
typedef unsigned short Element;
__device__ inline float widen(Element bits) { return __uint_as_float((unsigned)bits << 16); }
__device__ inline Element narrow(float value) {
#if __CUDA_ARCH__ >= 800
    Element bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
#else
    // Turing has no such instruction. Round the top half to nearest, ties to even.
    unsigned bits = __float_as_uint(value);
    return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}
#endif
