// Stands in for <stdint.h> and <limits.h>, which NVRTC lacks. The types are those that libcu++ declares.
#pragma once

typedef signed char int8_t, int_least8_t;
typedef short int16_t, int_least16_t;
typedef int int32_t, int_least32_t;
typedef long long int64_t, int_least64_t, intptr_t, intmax_t;
typedef unsigned char uint8_t, uint_least8_t;
typedef unsigned short uint16_t, uint_least16_t, ushort;
typedef unsigned int uint32_t, uint_least32_t, uint;
typedef unsigned long long uint64_t, uint_least64_t, uintptr_t, uintmax_t;

namespace std {
using ::int8_t, ::int16_t, ::int32_t, ::int64_t, ::intptr_t, ::size_t, ::ptrdiff_t;
using ::uint8_t, ::uint16_t, ::uint32_t, ::uint64_t, ::uintptr_t;
}  // namespace std

// libcu++ defines the same macros, spelt differently; it replaces these without complaint.
#pragma nv_diag_suppress 47
#ifndef INT_MAX
#define CHAR_BIT 8
#define SCHAR_MIN (-128)
#define SCHAR_MAX 127
#define UCHAR_MAX 255
#define CHAR_MIN (char(-1) < 0 ? SCHAR_MIN : 0)
#define CHAR_MAX (char(-1) < 0 ? SCHAR_MAX : UCHAR_MAX)
#define SHRT_MIN (-32768)
#define SHRT_MAX 32767
#define USHRT_MAX 65535
#define INT_MIN (-INT_MAX - 1)
#define INT_MAX 0x7fffffff
#define UINT_MAX 0xffffffffU
#define LONG_MIN (-LONG_MAX - 1)
#define LONG_MAX long(ULONG_MAX >> 1)
#define ULONG_MAX (~0UL)
#define LLONG_MIN (-LLONG_MAX - 1)
#define LLONG_MAX 0x7fffffffffffffffLL
#define ULLONG_MAX 0xffffffffffffffffULL
#endif
#ifndef INT32_MAX
#define INT8_MIN SCHAR_MIN
#define INT8_MAX SCHAR_MAX
#define UINT8_MAX UCHAR_MAX
#define INT16_MIN SHRT_MIN
#define INT16_MAX SHRT_MAX
#define UINT16_MAX USHRT_MAX
#define INT32_MIN INT_MIN
#define INT32_MAX INT_MAX
#define UINT32_MAX UINT_MAX
#define INT64_MIN LLONG_MIN
#define INT64_MAX LLONG_MAX
#define UINT64_MAX ULLONG_MAX
#define SIZE_MAX ULLONG_MAX
#define INT32_C(value) value
#define UINT32_C(value) value##U
#define INT64_C(value) value##LL
#define UINT64_C(value) value##ULL
#endif
