/* Reads a node's arguments, and promotes them as PyTorch does. */
#include <math.h>
#include <string.h>

#include "graph/aten/lowering.h"
#include "graph/base/integer.h"

static const plait_argument none = {.name = "", .kind = PLAIT_ARGUMENT_NONE};

static bool expect(aten_lowering *l, const plait_argument *argument, bool fits, const char *kind) {
    if (!fits && !*argument->name)
        plait_graph_fail(l->graph, PLAIT_UNSUPPORTED, "an argument is missing or is not %s", kind);
    else if (!fits)
        plait_graph_fail(l->graph, PLAIT_UNSUPPORTED, "the argument '%s' is not %s", argument->name,
                         kind);
    return fits;
}

const plait_argument *aten_argument(const aten_lowering *l, const char *name) {
    for (int32_t i = 0; i < l->node->argument_count; i++)
        if (strcmp(l->node->arguments[i].name, name) == 0)
            return &l->node->arguments[i];
    return &none;
}

bool aten_given(const aten_lowering *l, const char *name) {
    return aten_argument(l, name)->kind != PLAIT_ARGUMENT_NONE;
}

plait_value aten_as_tensor(aten_lowering *l, const plait_argument *argument) {
    bool fits = expect(l, argument, argument->kind == PLAIT_ARGUMENT_TENSOR, "a tensor");
    return fits ? l->operands[argument->tensor] : NULL;
}

plait_value aten_tensor(aten_lowering *l, const char *name) {
    return aten_as_tensor(l, aten_argument(l, name));
}

static bool is_integer(const plait_argument *argument) {
    return argument->kind == PLAIT_ARGUMENT_INTEGER || argument->kind == PLAIT_ARGUMENT_BOOL;
}

static int64_t as_integer(aten_lowering *l, const plait_argument *argument) {
    return expect(l, argument, is_integer(argument), "a constant integer") ? argument->integer : 0;
}

int64_t aten_integer(aten_lowering *l, const char *name) {
    return as_integer(l, aten_argument(l, name));
}

bool aten_flag(aten_lowering *l, const char *name) {
    return aten_given(l, name) && aten_integer(l, name) != 0;
}

double aten_as_real(aten_lowering *l, const plait_argument *argument) {
    return argument->kind == PLAIT_ARGUMENT_REAL ? argument->real : (double)as_integer(l, argument);
}

double aten_real(aten_lowering *l, const char *name) {
    return aten_as_real(l, aten_argument(l, name));
}

plait_size aten_as_size(aten_lowering *l, const plait_argument *argument) {
    if (argument->kind == PLAIT_ARGUMENT_SIZE)
        return argument->size;
    return aten_const(l, as_integer(l, argument));
}

bool aten_is_number(const aten_lowering *l, const char *name, double number) {
    const plait_argument *argument = aten_argument(l, name);
    if (argument->kind == PLAIT_ARGUMENT_REAL)
        return argument->real == number;
    return is_integer(argument) && (double)argument->integer == number;
}

bool aten_is_text(const aten_lowering *l, const char *name, const char *text) {
    const plait_argument *argument = aten_argument(l, name);
    return argument->kind == PLAIT_ARGUMENT_TEXT && strcmp(argument->text, text) == 0;
}

const plait_argument *aten_list(aten_lowering *l, const char *name) {
    const plait_argument *argument = aten_argument(l, name);
    expect(l, argument, argument->kind == PLAIT_ARGUMENT_LIST || !aten_given(l, name), "a list");
    return argument;
}

int64_t aten_setting(aten_lowering *l, const char *name, int32_t index) {
    const plait_argument *list = aten_list(l, name);
    if (!expect(l, list, list->count == 1 || index < list->count, "long enough"))
        return 1;
    int64_t value = as_integer(l, &list->items[list->count == 1 ? 0 : index]);
    return expect(l, list, value >= 0 && value <= INT32_MAX, "in range") ? value : 1;
}

int32_t aten_as_dim(aten_lowering *l, const plait_argument *argument, plait_value x) {
    int64_t dims = plait_max(aten_shape(l, x).dims, 1);
    int64_t dim = as_integer(l, argument);
    if (!expect(l, argument, dim >= -dims && dim < dims, "a dimension"))
        return 0;
    return (int32_t)(dim < 0 ? dim + dims : dim);
}

int32_t aten_dim(aten_lowering *l, const char *name, plait_value x) {
    return aten_as_dim(l, aten_argument(l, name), x);
}

uint32_t aten_dims(aten_lowering *l, const char *name, plait_value x) {
    if (is_integer(aten_argument(l, name)))
        return 1U << aten_dim(l, name, x);
    const plait_argument *list = aten_list(l, name);
    uint32_t dims = 0;
    for (int32_t i = 0; i < list->count; i++)
        dims |= 1U << aten_as_dim(l, &list->items[i], x);
    return dims;
}

int32_t aten_overflow(const aten_lowering *l, const char *name, plait_dtype dtype) {
    const plait_argument *number = aten_argument(l, name);
    const plait_dtype_traits *traits = &plait_dtypes[dtype];
    bool may_overflow =
        is_integer(number) ? dtype != PLAIT_I64 : number->kind == PLAIT_ARGUMENT_REAL;
    if (traits->category != PLAIT_CATEGORY_INTEGER || !may_overflow)
        return 0;
    double value = is_integer(number) ? (double)number->integer : number->real;
    double limit = ldexp(1, 8 * traits->bytes - traits->is_signed);
    return value < (traits->is_signed ? -limit : 0) ? -1 : !(value < limit);
}

static plait_value as_operand(aten_lowering *l, const plait_argument *argument, plait_dtype dtype) {
    plait_dtype wide = plait_dtypes[dtype].compute;
    if (argument->kind == PLAIT_ARGUMENT_SIZE)
        return aten_cast(l, plait_build_size(l->graph, argument->size), wide);
    if (argument->kind == PLAIT_ARGUMENT_REAL)
        return plait_build_real(l->graph, wide, argument->real);
    if (is_integer(argument))
        return plait_build_integer(l->graph, wide, argument->integer);
    return aten_rounded(l, aten_as_tensor(l, argument), argument->is_number ? wide : dtype);
}

plait_value aten_operand(aten_lowering *l, const char *name, plait_dtype dtype) {
    const plait_argument *argument = aten_argument(l, name);
    bool wraps = dtype == PLAIT_U8 && is_integer(argument) && argument->integer < 0 &&
                 argument->integer >= -UINT8_MAX;
    bool fits = wraps || !aten_overflow(l, name, dtype);
    return expect(l, argument, fits, "within the range of its type")
               ? as_operand(l, argument, dtype)
               : NULL;
}

plait_value aten_rounded_operand(aten_lowering *l, const char *name, plait_dtype dtype) {
    const plait_argument *argument = aten_argument(l, name);
    if (argument->kind == PLAIT_ARGUMENT_TENSOR && !argument->is_number)
        return as_operand(l, argument, dtype);
    return aten_rounded(
        l, is_integer(argument) ? as_operand(l, argument, dtype) : aten_operand(l, name, dtype),
        dtype);
}

plait_value aten_self(aten_lowering *l) {
    return aten_rounded_operand(l, "self", l->dtype);
}

/* Within a category, tensors with dimensions outrank those without, which outrank numbers. */
typedef struct contender {
    plait_dtype dtype;
    int32_t rank;
} contender;

static contender contender_of(aten_lowering *l, const char *name) {
    plait_argument_kind kind = aten_argument(l, name)->kind;
    if (kind == PLAIT_ARGUMENT_TENSOR) {
        plait_value x = aten_tensor(l, name);
        if (aten_argument(l, name)->is_number)
            return (contender){.dtype = aten_dtype(x) == PLAIT_F64 ? PLAIT_F32 : aten_dtype(x)};
        return (contender){aten_dtype(x), aten_shape(l, x).dims > 0 ? 2 : 1};
    }
    return (contender){.dtype = kind == PLAIT_ARGUMENT_REAL   ? PLAIT_F32
                                : kind == PLAIT_ARGUMENT_BOOL ? PLAIT_BOOL
                                                              : PLAIT_I64};
}

plait_dtype aten_common_dtype(aten_lowering *l, const char *first, const char *second) {
    contender a = contender_of(l, first);
    contender b = contender_of(l, second);
    const plait_dtype_traits *left = &plait_dtypes[a.dtype];
    const plait_dtype_traits *right = &plait_dtypes[b.dtype];
    if (left->category != right->category)
        return left->category > right->category ? a.dtype : b.dtype;
    if (a.rank != b.rank || a.dtype == b.dtype)
        return a.rank > b.rank ? a.dtype : b.dtype;
    if (left->bytes != right->bytes)
        return left->bytes > right->bytes ? a.dtype : b.dtype;
    /* float16 with bfloat16, or uint8 with int8. */
    return left->category == PLAIT_CATEGORY_FLOAT ? PLAIT_F32 : PLAIT_I16;
}
