/* What the special functions are written with: vectors of float64. */
#ifndef PLAIT_RUNTIME_PRECISE_H
#define PLAIT_RUNTIME_PRECISE_H

#include "functions.h"

#define OUTLINED static __attribute__((noinline, unused))

#define PI 3.141592653589793
#define ROOT_PI 1.772453850905516
#define INFINITE __builtin_inf()
#define NOT_A_NUMBER __builtin_nan("")

/* The float32 form of a function that has a float64 form. */
#define UNARY_IN_F64(name) UNARY(name, f32, CONVERT(f32, name##_f64(CONVERT(f64, a))))
#define BINARY_IN_F64(name)                                                                        \
    BINARY(name, f32, CONVERT(f32, name##_f64(CONVERT(f64, a), CONVERT(f64, b))))

/* `where`, which computes only the sides that some lane takes. */
#define CHOOSE(condition, yes, no)                                                                 \
    where_f64(condition, lane_bits(condition) ? (yes) : (vf64){0},                                 \
              lane_bits(~(condition)) ? (no) : (vf64){0})

INLINE vb8 below(vf64 x, double limit) {
    return lt_f64(x, splat_f64(limit));
}

INLINE vb8 equal(vf64 x, double number) {
    return eq_f64(x, splat_f64(number));
}

INLINE vb8 is_whole(vf64 x) {
    return eq_f64(x, trunc_f64(x));
}

#endif
