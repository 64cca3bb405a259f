/* Ops on the bits of a number: its sign, its exponent, its neighbours, and other types' view. */
#include <math.h>

#include "graph/aten/lowering.h"

static plait_dtype integer_as_wide(plait_dtype dtype) {
    int32_t bytes = plait_dtypes[dtype].bytes;
    return bytes == 1 ? PLAIT_U8 : bytes == 2 ? PLAIT_I16 : bytes == 4 ? PLAIT_I32 : PLAIT_I64;
}

static plait_value to_bits(aten_lowering *l, plait_value x) {
    plait_dtype bits = integer_as_wide(aten_dtype(x));
    bool is_float = plait_dtype_is_float(aten_dtype(x));
    return is_float ? plait_build_bitcast(l->graph, x, bits) : aten_cast(l, x, bits);
}

static plait_value from_bits(aten_lowering *l, plait_value bits, plait_dtype dtype) {
    bits = aten_cast(l, bits, integer_as_wide(dtype));
    return plait_dtype_is_float(dtype) ? plait_build_bitcast(l->graph, bits, dtype)
                                       : aten_cast(l, bits, dtype);
}

static plait_value sign_bit(aten_lowering *l) {
    plait_value x = aten_tensor(l, "self");
    return aten_with_number(l, PLAIT_FN_LT, plait_dtype_is_float(aten_dtype(x)) ? to_bits(l, x) : x,
                            0);
}

static plait_value angle(aten_lowering *l) {
    plait_value x = aten_self(l);
    plait_value turn = aten_where(l, sign_bit(l), aten_number(l, x, M_PI), aten_number(l, x, 0));
    return aten_where(l, aten_is_nan(l, x), x, turn);
}

/* As integers, the magnitudes of floats are in order and have no gaps. */
static plait_value next_after(aten_lowering *l) {
    plait_value x = aten_self(l), goal = aten_operand(l, "other", l->dtype);
    plait_value from_zero = aten_with_number(l, PLAIT_FN_EQ, x, 0);
    plait_value start = aten_where(l, from_zero, aten_binary(l, PLAIT_FN_COPYSIGN, x, goal), x);
    plait_value bits = to_bits(l, aten_cast(l, start, l->dtype));
    plait_value grows = aten_binary(l, PLAIT_FN_NE, aten_binary(l, PLAIT_FN_LT, x, goal),
                                    aten_with_number(l, PLAIT_FN_LT, bits, 0));
    plait_value step = aten_where(l, grows, aten_number(l, bits, 1), aten_number(l, bits, -1));
    plait_value next = from_bits(l, aten_binary(l, PLAIT_FN_ADD, bits, step), l->dtype);
    plait_value stays =
        aten_binary(l, PLAIT_FN_OR, aten_binary(l, PLAIT_FN_EQ, x, goal), aten_is_nan(l, goal));
    return aten_where(l, aten_is_nan(l, x), x, aten_where(l, stays, goal, aten_widen(l, next)));
}

enum { FRACTION_BITS = 52, EXPONENT_BIAS = 1023 };

/* The float64 x times 2 to the int64 `exponent`, in three factors that are each normal. */
static plait_value scale(aten_lowering *l, plait_value x, plait_value exponent) {
    exponent = aten_with_number(l, PLAIT_FN_MAX, exponent, -3 * (EXPONENT_BIAS - 1));
    exponent = aten_with_number(l, PLAIT_FN_MIN, exponent, 3 * (EXPONENT_BIAS - 1));
    for (int32_t i = 0; i < 3; i++) {
        plait_value part = aten_with_number(l, PLAIT_FN_MAX, exponent, 1 - EXPONENT_BIAS);
        part = aten_with_number(l, PLAIT_FN_MIN, part, EXPONENT_BIAS - 1);
        exponent = aten_binary(l, PLAIT_FN_SUB, exponent, part);
        part = aten_with_number(l, PLAIT_FN_ADD, part, EXPONENT_BIAS);
        part = aten_with_number(l, PLAIT_FN_SHL, part, FRACTION_BITS);
        x = aten_binary(l, PLAIT_FN_MUL, x, from_bits(l, part, PLAIT_F64));
    }
    return x;
}

static plait_value load_exponent(aten_lowering *l) {
    plait_value exponent = aten_tensor(l, "other");
    if (plait_dtype_is_float(aten_dtype(exponent))) {
        plait_value factor = aten_unary(l, PLAIT_FN_EXP2, aten_widen(l, exponent));
        factor = aten_cast(l, aten_rounded(l, factor, aten_dtype(exponent)), l->dtype);
        return aten_binary(l, PLAIT_FN_MUL, aten_self(l), aten_widen(l, factor));
    }
    plait_value x = aten_cast(l, aten_self(l), PLAIT_F64);
    return aten_cast(l, scale(l, x, aten_cast(l, exponent, PLAIT_I64)), l->dtype);
}

static plait_value split_exponent(aten_lowering *l) {
    enum { LIFT = 64 }; /* makes any subnormal number normal */
    plait_value given = aten_tensor(l, "self"), x = aten_cast(l, given, PLAIT_F64);
    plait_value size = aten_unary(l, PLAIT_FN_ABS, x);
    plait_value is_small = aten_with_number(l, PLAIT_FN_LT, size, 1);
    plait_value lifted = aten_with_number(l, PLAIT_FN_MUL, size, ldexp(1, LIFT));
    plait_value exponent = to_bits(l, aten_where(l, is_small, lifted, size));
    exponent = aten_with_number(l, PLAIT_FN_SHR, exponent, FRACTION_BITS);
    exponent = aten_with_number(l, PLAIT_FN_SUB, exponent, EXPONENT_BIAS - 1);
    exponent = aten_where(l, is_small, aten_with_number(l, PLAIT_FN_SUB, exponent, LIFT), exponent);
    plait_value has_one = aten_binary(l, PLAIT_FN_AND, aten_with_number(l, PLAIT_FN_NE, size, 0),
                                      aten_with_number(l, PLAIT_FN_LT, size, INFINITY));
    exponent = aten_where(l, has_one, exponent, aten_number(l, exponent, 0));
    l->results[1] = aten_cast(l, exponent, PLAIT_I32);
    return aten_cast(l, scale(l, x, aten_unary(l, PLAIT_FN_NEG, exponent)), aten_dtype(given));
}

/* Between types of two widths, the narrow elements are the wide one's bits from the lowest up. */
static plait_value view_as_type(aten_lowering *l) {
    plait_value bits = to_bits(l, aten_tensor(l, "self"));
    int32_t from = 8 * plait_dtypes[aten_dtype(bits)].bytes, to = 8 * plait_dtypes[l->dtype].bytes;
    if (from == to)
        return from_bits(l, bits, l->dtype);
    plait_shape wide = from > to ? aten_shape(l, bits) : l->shape;
    int32_t narrow = from > to ? to : from, parts = from > to ? from / to : to / from;
    plait_value shifts = plait_build_iota(l->graph, aten_const(l, parts));
    shifts = aten_with_number(l, PLAIT_FN_MUL, shifts, narrow);
    bits = aten_cast(l, bits, PLAIT_I64);
    if (from > to) {
        bits = aten_binary(l, PLAIT_FN_SHR, aten_place(l, bits, 0, wide.dims + 1), shifts);
        return aten_as_result(l, from_bits(l, bits, l->dtype), 0);
    }
    if (wide.dims == PLAIT_MAX_DIMS)
        return aten_refuse(l, "the tensor has too many dimensions");
    wide.at[wide.dims++] = aten_const(l, parts);
    bits = aten_with_number(l, PLAIT_FN_AND, bits, ldexp(1, narrow) - 1);
    bits = aten_binary(l, PLAIT_FN_SHL, plait_build_reshape(l->graph, bits, &wide), shifts);
    bits = aten_reduce(l, PLAIT_FN_ADD, bits, 1U << (wide.dims - 1));
    return aten_as_result(l, from_bits(l, bits, l->dtype), 0);
}

const aten_op aten_bits_ops[] = {
    {"copysign.Tensor", aten_map_self, PLAIT_FN_COPYSIGN},
    {"copysign.Scalar", aten_map_self, PLAIT_FN_COPYSIGN},
    {"signbit.default", sign_bit, 0},
    {"angle.default", angle, 0},
    {"nextafter.default", next_after, 0},
    {"ldexp.Tensor", load_exponent, 0},
    {"frexp.Tensor", split_exponent, 0},
    {"view.dtype", view_as_type, 0},
    {0},
};
