/* The part of the C API that works on captured bytes without making a model. */
#include <stdlib.h>

#include "graph/aten/aten.h"
#include "graph/capture/guards.h"
#include "graph/capture/lower.h"
#include "graph/capture/model_file.h"
#include "launch/tensor.h"
#include "plait.h"

const char *plait_operator_name(int32_t index) {
    return plait_aten_name(index);
}

static plait_status split(const plait_capture *capture, bool strict, int32_t **segments,
                          int32_t *node_count, plait_error *error) {
    *node_count = capture->node_count;
    *segments = calloc((size_t)capture->node_count + 1, sizeof **segments);
    if (!*segments)
        return plait_fail(error, PLAIT_SYSTEM, "no memory for the segments");
    plait_status status = plait_capture_split(capture, strict, *segments, error);
    if (status != PLAIT_OK) {
        free(*segments);
        *segments = NULL;
    }
    return status;
}

plait_status plait_captured_segment(const void *captured, size_t captured_bytes, bool strict,
                                    int32_t **segments, int32_t *node_count, plait_error *error) {
    plait_arena *arena = plait_arena_create();
    const plait_capture *capture;
    plait_status status = plait_capture_read(arena, captured, captured_bytes, &capture, error);
    if (status == PLAIT_OK)
        status = split(capture, strict, segments, node_count, error);
    plait_arena_destroy(arena);
    return status;
}

/* Replaces each weight that lacks its port's layout with a copy, in the store of the same index.
 * A wrong count is left for the file's writer to report. */
static plait_status lay_out(const plait_capture *capture, plait_tensor *weights, int32_t count,
                            plait_store *stores, plait_error *error) {
    for (int32_t source = 0, i = 0; source < capture->source_count && i < count; source++) {
        const plait_port *port = &capture->sources[source];
        if (port->role == PLAIT_ROLE_INPUT)
            continue;
        plait_tensor laid;
        int64_t bytes;
        PLAIT_TRY(plait_port_check(port, NULL, &weights[i], error));
        PLAIT_TRY(plait_port_describe(port, NULL, &laid, &bytes, error));
        if (!plait_tensor_has_layout(&weights[i], &laid)) {
            PLAIT_TRY(plait_store_reserve(&stores[i], bytes, error));
            laid.data = stores[i].data;
            plait_tensor_copy(&laid, &weights[i]);
        } else {
            laid.data = weights[i].data;
        }
        weights[i++] = laid;
    }
    return PLAIT_OK;
}

plait_status plait_captured_save(const void *captured, size_t captured_bytes,
                                 const plait_tensor *weights, int32_t weight_count,
                                 const char *path, plait_error *error) {
    plait_arena *arena = plait_arena_create();
    plait_tensor *laid = plait_arena_copy(arena, weights, (size_t)weight_count * sizeof *weights);
    plait_store *stores = PLAIT_NEW(arena, plait_store, weight_count);
    const plait_capture *capture;
    plait_status status = plait_capture_read(arena, captured, captured_bytes, &capture, error);
    if (status == PLAIT_OK)
        status = lay_out(capture, laid, weight_count, stores, error);
    if (status == PLAIT_OK)
        status = plait_model_file_write(path, captured, captured_bytes, laid, weight_count, error);
    for (int32_t i = 0; i < weight_count; i++)
        free(stores[i].data);
    plait_arena_destroy(arena);
    return status;
}
