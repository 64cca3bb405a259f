/* Rounding, roots and transcendental functions. Those that networks spend their time in are
 * inlined for float32, within 4 units in the last place; the rest are SLEEF's. The coefficients are
 * minimax fits to the relative error. */
#ifndef PLAIT_RUNTIME_FUNCTIONS_H
#define PLAIT_RUNTIME_FUNCTIONS_H

#include "arithmetic.h"

#define SLEEF_UNARY_F32(name, theirs, accuracy)                                                    \
    vf32 SLEEF_F32(theirs, accuracy)(vf32);                                                        \
    UNARY(name, f32, SLEEF_F32(theirs, accuracy)(a))

#define SLEEF_UNARY_F64(name, theirs, accuracy)                                                    \
    half_f64 SLEEF_F64(theirs, accuracy)(half_f64);                                                \
    INLINE vf64 name##_f64(vf64 a) {                                                               \
        halves_f64 x = {a};                                                                        \
        for (int i = 0; i < 2; i++)                                                                \
            x.half[i] = SLEEF_F64(theirs, accuracy)(x.half[i]);                                    \
        return x.whole;                                                                            \
    }

#define SLEEF_UNARY(name, theirs, accuracy)                                                        \
    SLEEF_UNARY_F32(name, theirs, accuracy)                                                        \
    SLEEF_UNARY_F64(name, theirs, accuracy)

#define SLEEF_BINARY(name, accuracy)                                                               \
    vf32 SLEEF_F32(name, accuracy)(vf32, vf32);                                                    \
    half_f64 SLEEF_F64(name, accuracy)(half_f64, half_f64);                                        \
    BINARY(name, f32, SLEEF_F32(name, accuracy)(a, b))                                             \
    INLINE vf64 name##_f64(vf64 a, vf64 b) {                                                       \
        halves_f64 x = {a}, y = {b};                                                               \
        for (int i = 0; i < 2; i++)                                                                \
            x.half[i] = SLEEF_F64(name, accuracy)(x.half[i], y.half[i]);                           \
        return x.whole;                                                                            \
    }

#if defined(__AVX512F__)
#define ROUNDING_F32(name, theirs, mode)                                                           \
    BY_INSTRUCTION(name##_f32, f32, f32, "vrndscaleps $" mode ",")
#elif defined(__AVX2__)
#define ROUNDING_F32(name, theirs, mode) BY_INSTRUCTION(name##_f32, f32, f32, "vroundps $" mode ",")
#else
#define ROUNDING_F32(name, theirs, mode) SLEEF_UNARY_F32(name, theirs, )
#endif
#define ROUNDING(name, theirs, mode)                                                               \
    ROUNDING_F32(name, theirs, mode) SLEEF_UNARY_F64(name, theirs, )

ROUNDING(round, rint, "8")
ROUNDING(floor, floor, "9")
ROUNDING(ceil, ceil, "10")
ROUNDING(trunc, trunc, "11")
SLEEF_UNARY(exp2, exp2, _u10)
SLEEF_UNARY(log2, log2, _u10)
SLEEF_UNARY(log10, log10, _u10)
SLEEF_UNARY(sin, sin, _u10)
SLEEF_UNARY(cos, cos, _u10)
SLEEF_UNARY(tan, tan, _u10)
SLEEF_UNARY(asin, asin, _u10)
SLEEF_UNARY(acos, acos, _u10)
SLEEF_UNARY(atan, atan, _u10)
SLEEF_UNARY_F64(sqrt, sqrt, )
SLEEF_UNARY_F64(exp, exp, _u10)
SLEEF_UNARY_F64(expm1, expm1, _u10)
SLEEF_UNARY_F64(log, log, _u10)
SLEEF_UNARY_F64(log1p_within, log1p, _u10)
SLEEF_UNARY_F64(tanh, tanh, _u10)
SLEEF_UNARY_F64(erf, erf, _u10)
SLEEF_BINARY(pow, _u10)
SLEEF_BINARY(atan2, _u10)
SLEEF_BINARY(hypot, _u05)

/* SLEEF's overflows near the largest number, where the 1 no longer counts. */
INLINE vf64 log1p_f64(vf64 a) {
    vb8 large = lt_f64(splat_f64(0x1p100), a);
    vf64 result = log1p_within_f64(where_f64(large, a * 0x1p-16, a));
    return where_f64(large, result + 16 * 0.6931471805599453, result);
}

/* SLEEF's remainder is undefined for a large quotient. */
BY_LANE(rem_long, f32, __builtin_fmodf(x, y))
BY_LANE(rem, f64, __builtin_fmod(x, y))

/* While the quotient has few digits, float64 holds its product with b exactly. */
INLINE vf32 rem_f32(vf32 a, vf32 b) {
    vf32 size = abs_f32(b);
    if (lane_bits(~(abs_f32(a) * 0x1p-27F < size) | (size == __builtin_inff())))
        return rem_long_f32(a, b);
    vf64 x = CONVERT(f64, a), y = CONVERT(f64, b);
    vf32 rest = CONVERT(f32, x - CONVERT(f64, CONVERT(i32, x / y)) * y);
    return (vf32)((vi32)abs_f32(rest) | ((vi32)a & INT32_MIN));
}

/* The compiler makes this one instruction. */
INLINE vf32 sqrt_f32(vf32 a) {
    vf32 root = a;
    for (int lane = 0; lane < LANES; lane++)
        root[lane] = __builtin_sqrtf(a[lane]);
    return root;
}

/* The coefficients start with that of the highest power. */
INLINE vf32 polynomial(vf32 x, const float *coefficients, int count) {
    vf32 sum = splat_f32(coefficients[0]);
    UNROLL for (int i = 1; i < count; i++) sum = multiply_add(sum, x, splat_f32(coefficients[i]));
    return sum;
}

/* e^x is 2^power * fraction. What a caller does not read is not computed. */
typedef struct exp_parts {
    vi32 power;
    vf32 whole; /* the power again */
    vf32 fraction;
    vf32 excess; /* of the fraction over 1, to full precision */
} exp_parts;

/* For |x| < 170. */
INLINE exp_parts split_exp(vf32 x) {
    static const float series[] = {0.00138825151F, 0.0083665989F, 0.0416672023F, 0.16666543F,
                                   0.499999981F};
    /* Adding this leaves the nearest integer in the low bits. */
    const vf32 rounder = splat_f32(0x1.8p23F);
    vf32 shifted = multiply_add(x, splat_f32(1.44269504F), rounder);
    vf32 whole = shifted - rounder;
    /* ln 2 in two parts, the first short enough for its product to be exact. */
    vf32 rest = multiply_add(whole, splat_f32(-0x1.62e4p-1F), x);
    rest = multiply_add(whole, splat_f32(-1.42860677e-6F), rest);
    vf32 curve = polynomial(rest, series, 5), one = splat_f32(1);
    return (exp_parts){(vi32)shifted - (vi32)rounder, whole,
                       multiply_add(multiply_add(curve, rest, one), rest, one),
                       multiply_add(rest * rest, curve, rest)};
}

INLINE vf32 power_of_two(vi32 power) {
    return (vf32)((vu32)(power + 127) << 23);
}

INLINE vf32 exp_f32(vf32 x) {
    exp_parts e = split_exp(at_least(splat_f32(-104), at_most(splat_f32(89), x)));
#if defined(__AVX512F__)
    __asm__("vscalefps %2, %1, %0" : "=v"(x) : "v"(e.fraction), "v"(e.whole));
    return x;
#else
    /* In two factors, since the result may be subnormal or just below infinity. */
    vf32 first = power_of_two(e.power >> 1);
    return e.fraction * first * power_of_two(e.power - (e.power >> 1));
#endif
}

/* e^x - 1, for |x| < 80. */
INLINE vf32 expm1_within(vf32 x) {
    exp_parts e = split_exp(x);
    vf32 scale = power_of_two(e.power);
    return multiply_add(e.excess, scale, scale - 1);
}

INLINE vf32 expm1_f32(vf32 x) {
    /* Half of it, since 2^power itself may overflow. */
    exp_parts e = split_exp(at_least(splat_f32(-20), at_most(splat_f32(89), x)));
    vf32 half = power_of_two(e.power - 1);
    return where_f32(abs_f32(x) < 0x1p-25F, x, 2 * multiply_add(e.excess, half, half - 0.5F));
}

/* log x, with `correction` added before the last rounding. */
INLINE vf32 corrected_log(vf32 x, vf32 correction) {
    static const float series[] = {-0.076736415F, 0.127226728F,  -0.131275557F,
                                   0.14204856F,   -0.166266456F, 0.200012345F,
                                   -0.250007812F, 0.3333333F,    -0.499999976F};
    vb8 is_subnormal = x < 0x1p-126F;
    vi32 bits = (vi32)where_f32(is_subnormal, x * 0x1p23F, x);
    /* x is 2^power (1 + f), with 1 + f between the square roots of 1/2 and 2. */
    vi32 power = (bits - (vi32)splat_f32(0.70710678F)) >> 23;
    vf32 f = (vf32)(bits - (vi32)((vu32)power << 23)) - 1;
    vf32 small = f + multiply_add(f * f, polynomial(f, series, 9), correction);
    vf32 result =
        multiply_add(CONVERT(f32, power - (is_subnormal & 23)), splat_f32(0.693147181F), small);
    result = where_f32(x < __builtin_inff(), result, x);
    result = where_f32(x == 0, splat_f32(-__builtin_inff()), result);
    return where_f32(x < 0, splat_f32(__builtin_nanf("")), result);
}

INLINE vf32 log_f32(vf32 x) {
    return corrected_log(x, (vf32){0});
}

INLINE vf32 log1p_f32(vf32 x) {
    vf32 sum = 1 + x;
    return where_f32(sum == 1, x, corrected_log(sum, (x - (sum - 1)) / sum));
}

INLINE vf32 tanh_f32(vf32 x) {
    vf32 grown = expm1_within(2 * at_most(splat_f32(10), abs_f32(x)));
    return copysign_f32(grown / (grown + 2), x);
}

#if defined(__AVX512F__)

/* A polynomial around the nearest of 16 points. One instruction picks each coefficient. */
INLINE vf32 erf_f32(vf32 x) {
    static const vf32 series[] = {
        {0.112189487F, 0.0786512569F, 0.0051537063F, -0.0545545965F, -0.0682655424F, -0.0445798337F,
         -0.0123495264F, 0.00783501565F, 0.0130242202F, 0.0100183152F, 0.0054967613F,
         0.00237039803F, 0.000835884537F, 0.000246079609F, 6.12368749e-05F, 1.29870632e-05F},
        {0, 0.12754707F, 0.182119906F, 0.1468997F, 0.0639472231F, -0.0101201199F, -0.0457363874F,
         -0.046910461F, -0.032401599F, -0.017337868F, -0.00755433738F, -0.00274578622F,
         -0.000844136463F, -0.000221433584F, -4.98599729e-05F, -9.67823144e-06F},
        {-0.376122475F, -0.307170928F, -0.140739888F, 0.0337740481F, 0.142521366F, 0.166877165F,
         0.134495288F, 0.0849505141F, 0.0440460183F, 0.0191702154F, 0.00709275808F, 0.00224858872F,
         0.00061407825F, 0.000145008264F, 2.96908147e-05F, 5.28234432e-06F},
        {0, -0.268608987F, -0.442749709F, -0.481129497F, -0.408523619F, -0.285855591F,
         -0.168790966F, -0.0851760432F, -0.0370108671F, -0.013915468F, -0.00454218825F,
         -0.00129020482F, -0.000319474289F, -6.90511879e-05F, -1.30409608e-05F, -2.1537885e-06F},
        {1.12837911F, 1.05792964F, 0.871890604F, 0.631641567F, 0.402237773F, 0.225163758F,
         0.110794336F, 0.047922574F, 0.0182207469F, 0.00608969759F, 0.00178907602F, 0.000462024997F,
         0.000104883169F, 2.09290683e-05F, 3.6711142e-06F, 5.66043752e-07F},
        {0, 0.28046301F, 0.527338445F, 0.718623817F, 0.849086046F, 0.927408159F, 0.968796372F,
         0.988047481F, 0.995929182F, 0.998769462F, 0.999670327F, 0.999921799F, 0.999983609F,
         0.99999696F, 0.999999523F, 0.99999994F}};
    const vf32 rounder = splat_f32(0x1.8p23F), spacing = splat_f32(0x1.04p-2F);
    vf32 magnitude = at_most(splat_f32(3.93F), abs_f32(x));
    vf32 point = multiply_add(magnitude, 1 / spacing, rounder);
    vf32 offset = multiply_add(rounder - point, spacing, magnitude),
         sum = pick_lanes(series[0], (vi32)point);
    UNROLL for (int i = 1; i < 6; i++) sum =
        multiply_add(sum, offset, pick_lanes(series[i], (vi32)point));
    return copysign_f32(sum, x);
}

#else

/* erf x = 1 - e^(x p(x)), where p is nearly a straight line. */
INLINE vf32 erf_f32(vf32 x) {
    static const float series[] = {-4.07031822e-05F, 0.000380964949F, -0.00125164275F,
                                   -0.000205864576F, 0.0193218254F,   -0.10281445F,
                                   -0.636616491F,    -1.12837921F};
    vf32 magnitude = at_most(splat_f32(4), abs_f32(x));
    return copysign_f32(expm1_within(magnitude * polynomial(magnitude, series, 8)), x);
}

#endif

#endif
