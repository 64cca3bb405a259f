#include "launch/command/outputs.h"

#include <inttypes.h>
#include <stdlib.h>

#include "graph/base/half.h"
#include "graph/base/text.h"
#include "launch/npy.h"
#include "launch/tensor.h"
#include "plait.h"

enum { PREVIEW_COUNT = 6 };

static double element(const plait_tensor *tensor, int64_t i) {
    const void *data = tensor->data;
    switch (tensor->dtype) {
    case PLAIT_I8:
        return ((const int8_t *)data)[i];
    case PLAIT_I16:
        return ((const int16_t *)data)[i];
    case PLAIT_I32:
        return ((const int32_t *)data)[i];
    case PLAIT_I64:
        return (double)((const int64_t *)data)[i];
    case PLAIT_F16:
    case PLAIT_BF16:
        return plait_half_widen(tensor->dtype, ((const uint16_t *)data)[i]);
    case PLAIT_F32:
        return ((const float *)data)[i];
    case PLAIT_F64:
        return ((const double *)data)[i];
    default:
        return ((const uint8_t *)data)[i];
    }
}

const char *plait_output_type(plait_arena *arena, const plait_tensor *tensor) {
    plait_text text = {.arena = arena};
    plait_text_printf(&text, "%s [", plait_dtype_name(tensor->dtype));
    for (int32_t i = 0; i < tensor->dims; i++)
        plait_text_printf(&text, "%s%" PRId64, i ? ", " : "", tensor->shape[i]);
    plait_text_printf(&text, "]");
    return plait_text_string(&text);
}

const char *plait_output_preview(plait_arena *arena, const plait_tensor *tensor) {
    plait_text text = {.arena = arena};
    int64_t count = plait_tensor_count(tensor);
    for (int64_t i = 0; i < count && i < PREVIEW_COUNT; i++)
        plait_text_printf(&text, "%s%.7g", i ? " " : "", element(tensor, i));
    if (count > PREVIEW_COUNT)
        plait_text_printf(&text, " ...");
    return plait_text_string(&text);
}

static double relative_error(const plait_tensor *tensor, const plait_tensor *expected) {
    double largest = 0;
    double worst = 0;
    for (int64_t i = 0, count = plait_tensor_count(tensor); i < count; i++) {
        double got = element(tensor, i);
        double wanted = element(expected, i);
        if (isfinite(got) && isfinite(wanted)) {
            largest = fmax(largest, fabs(wanted));
            worst = fmax(worst, fabs(got - wanted));
        } else if (got != wanted && !(isnan(got) && isnan(wanted))) {
            return INFINITY;
        }
    }
    return worst > 0 ? worst / largest : 0;
}

plait_status plait_output_compare(plait_arena *arena, const plait_tensor *tensor, const char *path,
                                  double *share, plait_error *error) {
    plait_tensor expected;
    PLAIT_TRY(plait_npy_read(path, &expected, error));
    bool fits = expected.dims == tensor->dims &&
                memcmp(expected.shape, tensor->shape, (size_t)tensor->dims * sizeof(int64_t)) == 0;
    *share = fits ? relative_error(tensor, &expected) : INFINITY;
    free(expected.data);
    if (!fits)
        return plait_fail(error, PLAIT_INVALID, "%s holds %s, but the output is %s", path,
                          plait_output_type(arena, &expected), plait_output_type(arena, tensor));
    return PLAIT_OK;
}
