/* The 16-bit float types, for code outside kernels. Narrowing rounds to even. */
#ifndef PLAIT_GRAPH_HALF_H
#define PLAIT_GRAPH_HALF_H

#include <math.h>
#include <string.h>

#include "plait/types.h"

/* `dtype` is PLAIT_F16 or PLAIT_BF16. */
static inline float plait_half_widen(plait_dtype dtype, uint16_t half) {
    float value;
    if (dtype == PLAIT_BF16) {
        uint32_t bits = (uint32_t)half << 16;
        memcpy(&value, &bits, sizeof value);
        return value;
    }
    int exponent = half >> 10 & 0x1f;
    int fraction = half & 0x3ff;
    if (exponent == 0x1f)
        value = fraction ? NAN : INFINITY;
    else if (exponent == 0)
        value = ldexpf((float)fraction, -24);
    else
        value = ldexpf((float)(fraction | 0x400), exponent - 25);
    return half >> 15 ? -value : value;
}

static inline uint16_t plait_half_narrow(plait_dtype dtype, float value) {
    if (isnan(value))
        return dtype == PLAIT_BF16 ? 0x7fc0 : 0x7e00;
    if (dtype == PLAIT_BF16) {
        uint32_t bits;
        memcpy(&bits, &value, sizeof bits);
        return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
    }
    int sign = signbit(value) ? 0x8000 : 0;
    float magnitude = fminf(fabsf(value), 0x1p16F);
    int exponent = magnitude < 0x1p-14F ? -14 : ilogbf(magnitude);
    /* The leading bit, and a carry out of the fraction, spill into the exponent. */
    int fraction = (int)nearbyintf(ldexpf(magnitude, 10 - exponent));
    return (uint16_t)(sign | (((exponent + 14) << 10) + fraction));
}

#endif
