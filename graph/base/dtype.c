#include "graph/base/dtype.h"

#include <string.h>

const plait_dtype_traits plait_dtypes[PLAIT_DTYPE_COUNT] = {
    [PLAIT_BOOL] = {"bool", "b8", 1, PLAIT_CATEGORY_BOOL, false, PLAIT_BOOL},
    [PLAIT_U8] = {"uint8", "u8", 1, PLAIT_CATEGORY_INTEGER, false, PLAIT_U8},
    [PLAIT_I8] = {"int8", "i8", 1, PLAIT_CATEGORY_INTEGER, true, PLAIT_I8},
    [PLAIT_I16] = {"int16", "i16", 2, PLAIT_CATEGORY_INTEGER, true, PLAIT_I16},
    [PLAIT_I32] = {"int32", "i32", 4, PLAIT_CATEGORY_INTEGER, true, PLAIT_I32},
    [PLAIT_I64] = {"int64", "i64", 8, PLAIT_CATEGORY_INTEGER, true, PLAIT_I64},
    [PLAIT_F16] = {"float16", "f16", 2, PLAIT_CATEGORY_FLOAT, true, PLAIT_F32},
    [PLAIT_BF16] = {"bfloat16", "bf16", 2, PLAIT_CATEGORY_FLOAT, true, PLAIT_F32},
    [PLAIT_F32] = {"float32", "f32", 4, PLAIT_CATEGORY_FLOAT, true, PLAIT_F32},
    [PLAIT_F64] = {"float64", "f64", 8, PLAIT_CATEGORY_FLOAT, true, PLAIT_F64},
};

bool plait_dtype_find(const char *name, size_t length, plait_dtype *dtype) {
    for (int i = 0; i < PLAIT_DTYPE_COUNT; i++) {
        const char *known = plait_dtypes[i].name;
        if (strlen(known) == length && memcmp(known, name, length) == 0) {
            *dtype = (plait_dtype)i;
            return true;
        }
    }
    return false;
}
