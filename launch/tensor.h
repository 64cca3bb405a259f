/* Tensors in memory, and the boxes inside them that programs read and write. */
#ifndef PLAIT_LAUNCH_TENSOR_H
#define PLAIT_LAUNCH_TENSOR_H

#include "graph/base/file.h"
#include "graph/program.h"

int64_t plait_tensor_count(const plait_tensor *tensor);

/* Refuses a tensor that has elements but no memory. */
PLAIT_MUST_CHECK plait_status plait_tensor_check_data(const plait_tensor *tensor, const char *name,
                                                      plait_error *error);

/* The memory from the lowest element to the end of the highest. */
plait_span plait_tensor_span(const plait_tensor *tensor);

static inline bool plait_spans_meet(plait_span a, plait_span b) {
    uintptr_t first = (uintptr_t)a.data, second = (uintptr_t)b.data;
    return a.bytes && b.bytes && first < second + b.bytes && second < first + a.bytes;
}

/* For tensors whose spans meet: whether any byte belongs to an element of each. Takes time and
 * memory in proportion to the spans. */
PLAIT_MUST_CHECK plait_status plait_tensor_overlaps(const plait_tensor *a, const plait_tensor *b,
                                                    bool *overlaps, plait_error *error);

/* Whether code that expects the strides of `layout`, which has the same shape, can use `tensor`. */
bool plait_tensor_has_layout(const plait_tensor *tensor, const plait_tensor *layout);

/* Both have the same type and shape, and they do not overlap. Strides may be zero or negative, and
 * the data unaligned. */
void plait_tensor_copy(const plait_tensor *to, const plait_tensor *from);

/* Tensor memory that is kept between calls. Start one as zeros, and end it with free(data). */
typedef struct plait_store {
    void *data;
    int64_t bytes;
} plait_store;

/* The contents are lost if it grows. */
PLAIT_MUST_CHECK plait_status plait_store_reserve(plait_store *store, int64_t bytes,
                                                  plait_error *error);

/* A piece whose sizes are known. */
typedef struct plait_box {
    int32_t port;
    int64_t start[PLAIT_MAX_DIMS];
    plait_tensor layout; /* without data */
    int64_t bytes;
} plait_box;

plait_box plait_box_make(const plait_piece *piece, const int64_t *values);

/* The box's own memory, if a program can use it where it is inside `whole`. */
bool plait_box_find(const plait_box *box, const plait_tensor *whole, void **memory);

/* Copy the box out of `whole` into `memory`, which is in the piece's layout, and back. */
void plait_box_fill(const plait_box *box, const plait_tensor *whole, void *memory);
void plait_box_drain(const plait_box *box, const plait_tensor *whole, void *memory);

#endif
