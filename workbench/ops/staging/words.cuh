// Data moves as words of 1, 2, 4, 8 or 16 bytes, whatever it means.
#pragma once

using Word = WORD;
using Index = INDEX;  // int, or long long where offsets come near 2^31

constexpr int LANES = 32;
constexpr int CHUNK = 16 / sizeof(Word);   // words in the widest access of a thread
constexpr int SECTOR = 32 / sizeof(Word);  // words in the smallest unit of memory traffic

#define INLINE __device__ __forceinline__

template <typename T> INLINE constexpr T smaller(T a, T b) { return a < b ? a : b; }
template <typename T> INLINE constexpr T larger(T a, T b) { return a < b ? b : a; }
template <typename T> INLINE constexpr T ceil_div(T a, T b) { return (a + b - 1) / b; }
template <typename T> INLINE constexpr T clamp(T a, T low, T high) { return smaller(larger(a, low), high); }
