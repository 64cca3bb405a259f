/* Dot products within each 32-bit lane. */
#ifndef PLAIT_RUNTIME_DOT_H
#define PLAIT_RUNTIME_DOT_H

#include "vector.h"

/* Of two bfloat16, only for a row of the table in kernels/isa.c that has them. */
INLINE vf32 dot_pairs(vf32 a, vf32 b, vf32 sums) {
#if defined(__AVX512F__)
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
#else
    (void)a, (void)b;
#endif
    return sums;
}

typedef int16_t vshorts __attribute__((vector_size(LANES * 4)));

/* Of two int16 whose products fit an int16. */
INLINE vi32 dot_shorts(vshorts a, vshorts b, vi32 sums) {
#if defined(__aarch64__)
    __asm__("sadalp %0.4s, %1.8h" : "+w"(sums) : "w"(a * b));
    return sums;
#elif defined(__AVX2__)
    __asm__("vpmaddwd %2, %1, %0" : "=v"(a) : "v"(a), "vm"(b));
    return sums + (vi32)a;
#else
    __asm__("pmaddwd %1, %0" : "+x"(a) : "x"(b));
    return sums + (vi32)a;
#endif
}

/* Of four bytes, unsigned in a and signed in b. Nothing saturates. */
INLINE vi32 dot_quads(vi32 a, vi32 b, vi32 sums) {
#if defined(__AVX512VNNI__)
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
#else
    sums = dot_shorts((vshorts)(a & 0x00ff00ff), (vshorts)((vu32)b << 8) >> 8, sums);
    return dot_shorts((vshorts)(a >> 8 & 0x00ff00ff), (vshorts)b >> 8, sums);
#endif
}

#endif
