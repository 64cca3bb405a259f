/* Between integers of any width and 32 bits. gcc converts a byte to a word lane by lane, unless it
 * is led there in steps or given the instruction. */
#ifndef PLAIT_RUNTIME_WIDTH_H
#define PLAIT_RUNTIME_WIDTH_H

#include "vector.h"

#define BY_INSTRUCTION(name, To, From, instruction)                                                \
    INLINE v##To name(v##From x) {                                                                 \
        v##To y;                                                                                   \
        __asm__(instruction " %1, %0" : "=v"(y) : "v"(x));                                         \
        return y;                                                                                  \
    }
#define BY_STEPS(name, To, From, Between)                                                          \
    INLINE v##To name(v##From x) {                                                                 \
        return CONVERT(To, CONVERT(Between, x));                                                   \
    }

#if defined(__AVX2__) && !defined(__clang__)
BY_INSTRUCTION(widen_from_u8, i32, u8, "vpmovzxbd")
BY_INSTRUCTION(widen_from_i8, i32, i8, "vpmovsxbd")
BY_INSTRUCTION(widen_from_i16, i32, i16, "vpmovsxwd")
#else
BY_STEPS(widen_from_u8, i32, u8, i16)
BY_STEPS(widen_from_i8, i32, i8, i16)
BY_STEPS(widen_from_i16, i32, i16, i32)
#endif

#if defined(__AVX512F__)
BY_INSTRUCTION(narrow_to_u8, u8, i32, "vpmovdb")
BY_INSTRUCTION(narrow_to_i8, i8, i32, "vpmovdb")
BY_INSTRUCTION(narrow_to_i16, i16, i32, "vpmovdw")
#else
BY_STEPS(narrow_to_u8, u8, i32, i16)
BY_STEPS(narrow_to_i8, i8, i32, i16)
BY_STEPS(narrow_to_i16, i16, i32, i32)
#endif

/* A bool as a mask for a type of that many bytes, and back. */
#define MASK_FOR_u8(x) narrow_to_u8(x)
#define MASK_FOR_i8(x) narrow_to_i8(x)
#define MASK_FOR_i16(x) narrow_to_i16(x)
#define MASK_FOR_i32(x) (x)
#define MASK_FOR_i64(x) CONVERT(i64, x)

#endif
