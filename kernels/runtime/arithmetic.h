/* The exact functions of graph/ir/function.h, as <function>_<type>, and the casts. Signed overflow
 * wraps, since kernels are compiled with -fwrapv. */
#ifndef PLAIT_RUNTIME_ARITHMETIC_H
#define PLAIT_RUNTIME_ARITHMETIC_H

#include "memory.h"

#define UNARY(name, T, result)                                                                     \
    INLINE v##T name##_##T(v##T a) {                                                               \
        return result;                                                                             \
    }
#define BINARY(name, T, result)                                                                    \
    INLINE v##T name##_##T(v##T a, v##T b) {                                                       \
        return result;                                                                             \
    }
/* For what no vector instruction does: `result` is in terms of the elements x and y. */
#define BY_LANE(name, T, result)                                                                   \
    INLINE v##T name##_##T(v##T a, v##T b) {                                                       \
        for (int lane = 0; lane < LANES; lane++) {                                                 \
            T x = a[lane], y = b[lane];                                                            \
            a[lane] = (T)(result);                                                                 \
        }                                                                                          \
        return a;                                                                                  \
    }

#define COMPARE(name, T, op)                                                                       \
    INLINE vb8 name##_##T(v##T a, v##T b) {                                                        \
        return a op b;                                                                             \
    }
#define COMPARE_NARROW(name, T, op)                                                                \
    INLINE vb8 name##_##T(v##T a, v##T b) {                                                        \
        return widen_from_##T(a) op widen_from_##T(b);                                             \
    }
/* gcc compares a vector wider than a register one element at a time. */
#define COMPARE_WIDE(name, T, op)                                                                  \
    INLINE vb8 name##_##T(v##T a, v##T b) {                                                        \
        halves_##T x = {a}, y = {b};                                                               \
        half_i64 low = x.half[0] op y.half[0], high = x.half[1] op y.half[1];                      \
        return SHUFFLE((vi32)low, (vi32)high, EVEN_LANE);                                          \
    }

/* BITS is the integer type as wide as T. */
#define WHERE(T, BITS)                                                                             \
    INLINE v##T where_##T(vb8 condition, v##T yes, v##T no) {                                      \
        v##BITS mask = MASK_FOR_##BITS(condition);                                                 \
        return (v##T)((mask & (v##BITS)yes) | (~mask & (v##BITS)no));                              \
    }                                                                                              \
    BINARY(last, T, ((void)a, b))

#define NUMBER_FUNCTIONS(T, BITS, COMPARISON)                                                      \
    COMPARISON(eq, T, ==)                                                                          \
    COMPARISON(ne, T, !=)                                                                          \
    COMPARISON(lt, T, <)                                                                           \
    COMPARISON(le, T, <=)                                                                          \
    WHERE(T, BITS)                                                                                 \
    BINARY(add, T, a + b)                                                                          \
    BINARY(sub, T, a - b)                                                                          \
    BINARY(mul, T, (a) * (b))                                                                      \
    UNARY(neg, T, -a)

#define EXTREMES(T)                                                                                \
    BINARY(max, T, where_##T(lt_##T(a, b) | ne_##T(b, b), b, a))                                   \
    BINARY(min, T, where_##T(lt_##T(b, a) | ne_##T(b, b), b, a))

/* The same by halves, which spares narrowing each mask and widening it again. */
#define EXTREME_WIDE(name, T, op)                                                                  \
    INLINE v##T name##_##T(v##T a, v##T b) {                                                       \
        halves_##T x = {a}, y = {b};                                                               \
        UNROLL for (int i = 0; i < 2; i++) {                                                       \
            half_i64 takes = (x.half[i] op y.half[i]) | (y.half[i] != y.half[i]);                  \
            x.half[i] =                                                                            \
                (half_##T)((takes & (half_i64)y.half[i]) | (~takes & (half_i64)x.half[i]));        \
        }                                                                                          \
        return x.whole;                                                                            \
    }

#define BIT_FUNCTIONS(T)                                                                           \
    BINARY(and, T, (a) & (b))                                                                      \
    BINARY(or, T, a | b)                                                                           \
    BINARY(xor, T, a ^ b)                                                                          \
    UNARY(not, T, ~a)

INLINE u64 integer_power(i64 base, i64 exponent) {
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    u64 power = 1, factor = (u64)base;
    for (u64 bits = exponent < 0 ? exponent & 1 : exponent; bits; bits >>= 1, factor *= factor)
        power *= bits & 1 ? factor : 1;
    return power;
}

INLINE u64 common_divisor(i64 x, i64 y) {
    u64 a = x < 0 ? -(u64)x : (u64)x, b = y < 0 ? -(u64)y : (u64)y;
    while (b) {
        u64 rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

#define INTEGER_FUNCTIONS(T, COMPARISON)                                                           \
    NUMBER_FUNCTIONS(T, T, COMPARISON)                                                             \
    BIT_FUNCTIONS(T)                                                                               \
    UNARY(abs, T, where_##T(lt_##T(a, (v##T){0}), -a, a))                                          \
    BY_LANE(pow, T, integer_power(x, y))                                                           \
    BY_LANE(gcd, T, common_divisor(x, y))                                                          \
    INLINE vb8 can_shift_##T(v##T count) {                                                         \
        return eq_##T(count & (T) - (8 * sizeof(T)), (v##T){0});                                   \
    }                                                                                              \
    BINARY(shl, T, where_##T(can_shift_##T(b), a << (b & (8 * sizeof(T) - 1)), (v##T){0}))         \
    BINARY(shr, T,                                                                                 \
           where_##T(can_shift_##T(b), a >> (b & (8 * sizeof(T) - 1)),                             \
                     a >> (8 * sizeof(T) - 1) >> 1))

INTEGER_FUNCTIONS(u8, COMPARE_NARROW)
INTEGER_FUNCTIONS(i8, COMPARE_NARROW)
INTEGER_FUNCTIONS(i16, COMPARE_NARROW)
INTEGER_FUNCTIONS(i32, COMPARE)
INTEGER_FUNCTIONS(i64, COMPARE_WIDE)

/* float64 divides 32-bit integers exactly. Only dividing by -1 can overflow. */
INLINE vi32 div_i32(vi32 a, vi32 b) {
    vb8 is_trivial = (b == 0) | (b == -1);
    vf64 quotient = CONVERT(f64, a) / CONVERT(f64, where_i32(is_trivial, splat_i32(2), b));
    return where_i32(is_trivial, a * b, CONVERT(i32, quotient));
}
BINARY(rem, i32, (a - div_i32(a, b) * b) & (b != 0))

#define DIVISION(T)                                                                                \
    BINARY(div, T, narrow_to_##T(div_i32(widen_from_##T(a), widen_from_##T(b))))                   \
    BINARY(rem, T, narrow_to_##T(rem_i32(widen_from_##T(a), widen_from_##T(b))))
DIVISION(u8)
DIVISION(i8)
DIVISION(i16)
BY_LANE(div_long, i64, y == 0 ? 0 : y == -1 ? -x : x / y)

/* Most int64 are indices, which need no more than 31 bits. */
INLINE vi64 div_i64(vi64 a, vi64 b) {
    if (lane_bits(ne_i64((a | b) >> 31, (vi64){0})))
        return div_long_i64(a, b);
    return CONVERT(i64, div_i32(CONVERT(i32, a), CONVERT(i32, b)));
}
BINARY(rem, i64, where_i64(eq_i64(b, (vi64){0}), b, a - div_i64(a, b) * b))

NUMBER_FUNCTIONS(f32, i32, COMPARE)
NUMBER_FUNCTIONS(f64, i64, COMPARE_WIDE)
EXTREMES(u8)
EXTREMES(i8)
EXTREMES(i16)
EXTREMES(i32)
EXTREME_WIDE(max, i64, <)
EXTREME_WIDE(min, i64, >)
EXTREME_WIDE(max, f64, <)
EXTREME_WIDE(min, f64, >)
BINARY(div, f32, a / b)
BINARY(div, f64, a / b)
UNARY(abs, f32, (vf32)(INT32_MAX &(vi32)a))
UNARY(abs, f64, (vf64)(INT64_MAX &(vi64)a))
BINARY(copysign, f32, (vf32)((INT32_MAX & (vi32)a) | (INT32_MIN & (vi32)b)))
BINARY(copysign, f64, (vf64)((INT64_MAX & (vi64)a) | (INT64_MIN & (vi64)b)))
WHERE(f16, i16)
WHERE(bf16, i16)

BIT_FUNCTIONS(b8)
WHERE(b8, i32)
BINARY(eq, b8, ~(a ^ b))
BINARY(ne, b8, a ^ b)
BINARY(lt, b8, ~a &b)
BINARY(le, b8, ~a | b)
BINARY(max, b8, a | b)
BINARY(min, b8, (a) & (b))

#define LANE_ACROSS(distance, lane) ((lane) ^ (distance) % LANES)
#define LANE_ACROSS_1(lane) LANE_ACROSS(1, lane)
#define LANE_ACROSS_2(lane) LANE_ACROSS(2, lane)
#define LANE_ACROSS_4(lane) LANE_ACROSS(4, lane)
#define LANE_ACROSS_8(lane) LANE_ACROSS(8, lane)

/* Leaves the fold of all lanes of the variable x in each of them. */
#define FOLD_LANES(function, x)                                                                    \
    do {                                                                                           \
        if (LANES > 8)                                                                             \
            (x) = function(x, SHUFFLE(x, x, LANE_ACROSS_8));                                       \
        if (LANES > 4)                                                                             \
            (x) = function(x, SHUFFLE(x, x, LANE_ACROSS_4));                                       \
        (x) = function(x, SHUFFLE(x, x, LANE_ACROSS_2));                                           \
        (x) = function(x, SHUFFLE(x, x, LANE_ACROSS_1));                                           \
    } while (0)

INLINE vf32 widen_from_bf16(vbf16 x) {
    return (vf32)((vu32)widen_from_i16(x) << 16);
}

/* Narrowing and widening again, without leaving the lanes. */
INLINE vf32 round_to_bf16(vf32 x) {
    vu32 bits = (vu32)x;
    vu32 rounded = (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000;
    return where_f32(ne_f32(x, x), (vf32)splat_i32(0x7fc00000), (vf32)rounded);
}

INLINE vbf16 narrow_to_bf16(vf32 x) {
    return narrow_to_i16((vi32)((vu32)round_to_bf16(x) >> 16));
}

/* Only for a CPU that multiplies pairs. These are quicker, but make subnormal numbers zero. */
#if defined(__AVX512F__)
BY_INSTRUCTION(narrow_to_bf16_flushing, bf16, f32, "vcvtneps2bf16")

INLINE vf32 round_to_bf16_flushing(vf32 x) {
    __asm__("vcvtneps2bf16 %1, %t0\n\tvpermw %0, %2, %0%{%3%}%{z%}"
            : "=&v"(x)
            : "v"(x), "v"(LANE_NUMBERS << 16), "Yk"(0xaaaaaaaaU));
    return x;
}
#endif

#if defined(__F16C__)

BY_INSTRUCTION(widen_from_f16, f32, f16, "vcvtph2ps")
BY_INSTRUCTION(narrow_to_f16, f16, f32, "vcvtps2ph $0,")

#else

INLINE vf32 widen_from_f16(vf16 x) {
    vu32 bits = (vu32)widen_from_i16(x);
    vu32 magnitude = (bits & 0x7fff) << 13;
    /* Scaling moves the exponent's bias, and makes subnormal numbers normal. */
    vi32 finite = (vi32)((vf32)magnitude * 0x1p112F);
    vi32 widened = where_i32((vi32)magnitude >= 0x7c00 << 13, finite | 0x7f800000, finite);
    return (vf32)((vu32)widened | (bits & 0x8000) << 16);
}

INLINE vf16 narrow_to_f16(vf32 x) {
    vf32 magnitude = abs_f32(x);
    vi32 bits = (vi32)magnitude;
    vi32 normal = (bits - (112 << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
    /* Beside 0.5, the last place of a float32 is that of a subnormal float16. */
    vi32 subnormal = (vi32)(magnitude + 0.5F) - (vi32)splat_f32(0.5F);
    vi32 narrowed = where_i32(magnitude < 0x1p-14F, subnormal, min_i32(normal, splat_i32(0x7c00)));
    narrowed = where_i32(ne_f32(x, x), splat_i32(0x7e00), narrowed);
    return narrow_to_i16(narrowed | ((vi32)x >> 16 & 0x8000));
}

#endif

#endif
