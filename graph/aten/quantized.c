/* The ops of quantized graphs. They are float arithmetic here, as in PyTorch's reference; choosing
 * integer kernels for the products between them is left to kernels/select. */
#include "graph/aten/lowering.h"
#include "graph/ir/primitive.h"

/* A scale or a zero point, in its own type and ready to broadcast against x. */
static plait_value read_parameter(aten_lowering *l, const char *name, plait_value x) {
    if (aten_argument(l, name)->kind != PLAIT_ARGUMENT_TENSOR)
        return aten_operand(l, name, PLAIT_F64);
    plait_value given = aten_tensor(l, name);
    if (!aten_given(l, "axis"))
        return plait_build_reshape(l->graph, given, &(plait_shape){0});
    return aten_place(l, given, aten_dim(l, "axis", x), aten_shape(l, x).dims);
}

static plait_value read_scale(aten_lowering *l, plait_value x) {
    return read_parameter(l, aten_given(l, "axis") ? "scales" : "scale", x);
}

/* Adds the zero point to x, or takes it away. */
static plait_value shift(aten_lowering *l, plait_function function, plait_value x) {
    const char *name = aten_given(l, "axis") ? "zero_points" : "zero_point";
    if (!aten_given(l, name) || aten_is_number(l, name, 0))
        return x;
    plait_value zero = aten_argument(l, name)->kind == PLAIT_ARGUMENT_TENSOR
                           ? aten_cast(l, read_parameter(l, name, x), aten_dtype(x))
                           : aten_operand(l, name, aten_dtype(x));
    return aten_binary(l, function, x, zero);
}

static plait_value hold_in_range(aten_lowering *l, plait_value x) {
    x = aten_binary(l, PLAIT_FN_MAX, x, aten_operand(l, "quant_min", aten_dtype(x)));
    return aten_binary(l, PLAIT_FN_MIN, x, aten_operand(l, "quant_max", aten_dtype(x)));
}

static bool is_relu(plait_value x) {
    if (!x || x->op != PLAIT_OP_MAP || x->attrs.function != PLAIT_FN_MAX)
        return false;
    plait_value limit = plait_value_behind_views(x->args[1]);
    return limit->op == PLAIT_OP_CONSTANT && limit->attrs.real == 0;
}

/* With numbers for all parameters, and a byte for a result. This ends most layers, so it is short:
 * one clamp stands for a ReLU too, and adding a large number leaves the rounded code in the last
 * bits. */
static plait_value quantize_to_byte(aten_lowering *l, plait_value x) {
    double zero = aten_real(l, "zero_point"), low = aten_real(l, "quant_min") - zero;
    if (is_relu(x) && low <= 0) {
        x = x->args[0];
        low = 0;
    }
    x = aten_with_number(l, PLAIT_FN_MUL, x, 1 / aten_real(l, "scale"));
    x = aten_with_number(l, PLAIT_FN_MAX, x, low);
    x = aten_with_number(l, PLAIT_FN_MIN, x, aten_real(l, "quant_max") - zero);
    x = plait_build_bitcast(l->graph, aten_with_number(l, PLAIT_FN_ADD, x, 0x1.8p23), PLAIT_I32);
    return aten_cast(l, shift(l, PLAIT_FN_ADD, x), l->dtype);
}

static plait_value quantize(aten_lowering *l) {
    plait_value x = aten_widen(l, aten_tensor(l, "input")), scale = read_scale(l, x), inverse;
    if (!plait_dtype_is_float(aten_dtype(x)) || plait_dtype_is_float(l->dtype))
        return aten_refuse(l, "only floats are quantized, and only to integers");
    if (aten_argument(l, "scale")->kind == PLAIT_ARGUMENT_REAL) {
        if (plait_dtypes[l->dtype].bytes == 1 && aten_dtype(x) == PLAIT_F32 &&
            aten_real(l, "scale") > 0 && !aten_overflow(l, "zero_point", l->dtype))
            return quantize_to_byte(l, x);
        inverse = aten_number(l, x, 1 / aten_real(l, "scale"));
    } else if (aten_given(l, "axis")) {
        x = aten_dtype(scale) == PLAIT_F64 ? aten_cast(l, x, PLAIT_F64) : x;
        inverse = aten_cast(l, aten_reciprocal(l, aten_widen(l, scale)), aten_dtype(x));
    } else {
        inverse = aten_cast(l, aten_reciprocal(l, aten_cast(l, scale, PLAIT_F64)), aten_dtype(x));
    }
    x = shift(l, PLAIT_FN_ADD, aten_unary(l, PLAIT_FN_ROUND, aten_mul(l, x, inverse)));
    return aten_cast(l, aten_cast(l, hold_in_range(l, x), PLAIT_I32), l->dtype);
}

static plait_value dequantize(aten_lowering *l) {
    plait_dtype wide = plait_dtypes[l->dtype].compute;
    plait_value x = aten_cast(l, aten_tensor(l, "input"), wide);
    plait_value scale = aten_argument(l, "scale")->kind == PLAIT_ARGUMENT_REAL
                            ? aten_operand(l, "scale", wide)
                            : aten_cast(l, read_scale(l, x), wide);
    return aten_mul(l, shift(l, PLAIT_FN_SUB, x), scale);
}

/* The variant is 1 if the range is to be symmetric. */
static plait_value choose_parameters(aten_lowering *l) {
    plait_value x = aten_widen(l, aten_tensor(l, "input"));
    uint32_t all = aten_span(0, aten_shape(l, x).dims);
    plait_graph_require_at_most(l->graph, aten_const(l, 1), aten_reduced_count(l, x, all),
                                "the number of elements to quantize");
    plait_value low = aten_with_number(l, PLAIT_FN_MIN, aten_reduce(l, PLAIT_FN_MIN, x, all), 0);
    plait_value high = aten_with_number(l, PLAIT_FN_MAX, aten_reduce(l, PLAIT_FN_MAX, x, all), 0);
    double least = aten_real(l, "quant_min"), steps = aten_real(l, "quant_max") - least;
    plait_value width = l->variant
                            ? aten_binary(l, PLAIT_FN_MAX, aten_unary(l, PLAIT_FN_NEG, low), high)
                            : aten_sub(l, high, low);
    plait_value scale = aten_with_number(l, PLAIT_FN_DIV, width, l->variant ? steps / 2 : steps);
    scale = aten_with_number(l, PLAIT_FN_MAX, scale, aten_real(l, "eps"));
    plait_value zero = aten_unary(l, PLAIT_FN_ROUND, aten_div(l, low, scale));
    zero = hold_in_range(l, aten_sub(l, aten_number(l, x, least), zero));
    if (l->variant && least >= 0 && steps != UINT8_MAX)
        return aten_refuse(l, "the range does not show whether the type is signed");
    if (l->variant)
        zero = aten_number(l, x, least < 0 ? 0 : 128);
    l->results[1] = aten_as_result(l, aten_cast(l, zero, PLAIT_I64), 1);
    return aten_as_result(l, aten_cast(l, scale, PLAIT_F64), 0);
}

static plait_value multiply_bytes(aten_lowering *l) {
    plait_value a = aten_cast(l, aten_tensor(l, "self"), PLAIT_I32);
    return plait_build_matmul(l->graph, a, aten_cast(l, aten_tensor(l, "mat2"), PLAIT_I32));
}

static plait_value multiply_by_codes(aten_lowering *l) {
    plait_value x = aten_self(l), codes = aten_cast(l, aten_tensor(l, "mat2"), aten_dtype(x));
    plait_value sums = plait_build_matmul(l->graph, x, plait_build_move(l->graph, codes, 0, 1));
    return aten_mul(l, sums, aten_operand(l, "scales", l->dtype));
}

#define QUANTIZED(name) "quantized_decomposed." name

const aten_op aten_quantized_ops[] = {
    {QUANTIZED("quantize_per_tensor.default"), quantize, 0},
    {QUANTIZED("quantize_per_tensor.tensor"), quantize, 0},
    {QUANTIZED("quantize_per_channel.default"), quantize, 0},
    {QUANTIZED("dequantize_per_tensor.default"), dequantize, 0},
    {QUANTIZED("dequantize_per_tensor.tensor"), dequantize, 0},
    {QUANTIZED("dequantize_per_channel.default"), dequantize, 0},
    {QUANTIZED("choose_qparams.tensor"), choose_parameters, 0},
    {QUANTIZED("choose_qparams_symmetric.tensor"), choose_parameters, 1},
    {"_int_mm.default", multiply_bytes, 0},
    {"_weight_int8pack_mm.default", multiply_by_codes, 0},
    {0},
};
