#include "launch/tensor.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "graph/base/dtype.h"

int64_t plait_tensor_count(const plait_tensor *tensor) {
    uint64_t count = 1;
    for (int32_t i = 0; i < tensor->dims; i++)
        count *= (uint64_t)tensor->shape[i];
    return (int64_t)count;
}

plait_status plait_tensor_check_data(const plait_tensor *tensor, const char *name,
                                     plait_error *error) {
    if (tensor->data || plait_tensor_count(tensor) == 0)
        return PLAIT_OK;
    return plait_fail(error, PLAIT_INVALID, "the data of tensor %s is NULL", name);
}

plait_span plait_tensor_span(const plait_tensor *tensor) {
    if (plait_tensor_count(tensor) == 0)
        return (plait_span){"", 0};
    int64_t element_bytes = plait_dtypes[tensor->dtype].bytes;
    int64_t low = 0;
    int64_t high = element_bytes;
    for (int32_t i = 0; i < tensor->dims; i++) {
        int64_t reach = (tensor->shape[i] - 1) * tensor->strides[i] * element_bytes;
        *(reach < 0 ? &low : &high) += reach;
    }
    return (plait_span){(const char *)tensor->data + low, (size_t)(high - low)};
}

bool plait_tensor_has_layout(const plait_tensor *tensor, const plait_tensor *layout) {
    bool same = ((uintptr_t)tensor->data & (uintptr_t)(plait_dtypes[layout->dtype].bytes - 1)) == 0;
    for (int32_t i = 0; i < layout->dims; i++) {
        if (layout->shape[i] == 0)
            return true;
        same = same && (layout->shape[i] == 1 || tensor->strides[i] == layout->strides[i]);
    }
    return same;
}

/* One loop of a copy, with its steps in bytes. */
typedef struct loop {
    int64_t count, to_step, from_step;
} loop;

/* Lists the loops from the innermost out, in the order of the target's memory, and joins those
 * that continue each other. There is always one. */
static int32_t find_loops(const plait_tensor *to, const plait_tensor *from, loop *loops) {
    int64_t bytes = plait_dtypes[to->dtype].bytes;
    loops[0] = (loop){1, bytes, bytes};
    int32_t count = 0;
    for (int32_t i = 0; i < to->dims; i++) {
        if (to->shape[i] == 1)
            continue;
        loop next = {to->shape[i], to->strides[i] * bytes, from->strides[i] * bytes};
        int32_t at = count++;
        for (; at > 0 && llabs(loops[at - 1].to_step) > llabs(next.to_step); at--)
            loops[at] = loops[at - 1];
        loops[at] = next;
    }
    int32_t last = 0;
    for (int32_t i = 1; i < count; i++) {
        loop *inner = &loops[last];
        if (loops[i].to_step == inner->count * inner->to_step &&
            loops[i].from_step == inner->count * inner->from_step)
            inner->count *= loops[i].count;
        else
            loops[++last] = loops[i];
    }
    return last + 1;
}

static inline void copy_elements(char *to, const char *from, loop row, size_t element_bytes) {
    for (int64_t i = 0; i < row.count; i++)
        memcpy(to + i * row.to_step, from + i * row.from_step, element_bytes);
}

static void copy_row(char *to, const char *from, loop row, int64_t element_bytes) {
    /* With a constant size, each element is one move. */
    if (row.to_step == element_bytes && row.from_step == element_bytes)
        memcpy(to, from, (size_t)(row.count * element_bytes));
    else if (element_bytes == 1)
        copy_elements(to, from, row, 1);
    else if (element_bytes == 2)
        copy_elements(to, from, row, 2);
    else if (element_bytes == 4)
        copy_elements(to, from, row, 4);
    else
        copy_elements(to, from, row, 8);
}

void plait_tensor_copy(const plait_tensor *to, const plait_tensor *from) {
    if (plait_tensor_count(to) == 0)
        return;
    loop loops[PLAIT_MAX_DIMS];
    int32_t loop_count = find_loops(to, from, loops);
    int64_t index[PLAIT_MAX_DIMS] = {0};
    int64_t to_offset = 0;
    int64_t from_offset = 0;
    for (int32_t at = 0; at < loop_count;) {
        copy_row((char *)to->data + to_offset, (const char *)from->data + from_offset, loops[0],
                 plait_dtypes[to->dtype].bytes);
        for (at = 1; at < loop_count; at++) {
            int64_t move = index[at] + 1 < loops[at].count ? 1 : -index[at];
            index[at] += move;
            to_offset += move * loops[at].to_step;
            from_offset += move * loops[at].from_step;
            if (move == 1)
                break;
        }
    }
}

/* Sets every byte of the tensor's elements, in a copy of the memory that starts at `origin`. */
static void paint(char *copy, const char *origin, plait_tensor tensor, int64_t colour) {
    plait_tensor brush = tensor;
    brush.data = &colour;
    memset(brush.strides, 0, sizeof brush.strides);
    tensor.data = copy + ((const char *)tensor.data - origin);
    plait_tensor_copy(&tensor, &brush);
}

static size_t count_painted(const char *copy, size_t bytes) {
    size_t count = 0;
    for (size_t i = 0; i < bytes; i++)
        count += copy[i] != 0;
    return count;
}

plait_status plait_tensor_overlaps(const plait_tensor *a, const plait_tensor *b, bool *overlaps,
                                   plait_error *error) {
    plait_span first = plait_tensor_span(a), second = plait_tensor_span(b);
    const char *origin = first.data < second.data ? first.data : second.data;
    size_t bytes = first.bytes + second.bytes;
    char *copy = calloc(bytes + 1, 1);
    if (!copy)
        return plait_fail(error, PLAIT_SYSTEM, "no memory to tell whether two tensors overlap");
    paint(copy, origin, *a, -1);
    size_t painted = count_painted(copy, bytes);
    paint(copy, origin, *b, 0);
    *overlaps = count_painted(copy, bytes) < painted;
    free(copy);
    return PLAIT_OK;
}

plait_status plait_store_reserve(plait_store *store, int64_t bytes, plait_error *error) {
    if (store->data && bytes <= store->bytes)
        return PLAIT_OK;
    free(store->data);
    *store = (plait_store){0};
    if (posix_memalign(&store->data, PLAIT_BUFFER_ALIGNMENT, (size_t)bytes) != 0)
        return plait_fail(error, PLAIT_SYSTEM, "no memory for a tensor of %" PRId64 " bytes",
                          bytes);
    store->bytes = bytes;
    return PLAIT_OK;
}

plait_box plait_box_make(const plait_piece *piece, const int64_t *values) {
    plait_box box = {.port = piece->port,
                     .layout = {.dtype = piece->dtype, .dims = piece->dims},
                     .bytes = values[piece->bytes]};
    for (int32_t i = 0; i < piece->dims; i++) {
        box.start[i] = values[piece->start[i]];
        box.layout.shape[i] = values[piece->shape[i]];
        box.layout.strides[i] = values[piece->strides[i]];
    }
    return box;
}

static void *first_element(const plait_box *box, const plait_tensor *whole) {
    int64_t offset = 0;
    for (int32_t i = 0; i < box->layout.dims; i++) {
        if (box->layout.shape[i] == 0)
            return whole->data;
        offset += box->start[i] * whole->strides[i];
    }
    return (char *)whole->data + offset * plait_dtypes[whole->dtype].bytes;
}

bool plait_box_find(const plait_box *box, const plait_tensor *whole, void **memory) {
    *memory = first_element(box, whole);
    return plait_tensor_has_layout(whole, &box->layout);
}

static void move_box(const plait_box *box, const plait_tensor *whole, void *memory, bool filling) {
    plait_tensor piece = box->layout;
    piece.data = memory;
    plait_tensor inside = *whole;
    inside.data = first_element(box, whole);
    memcpy(inside.shape, piece.shape, sizeof inside.shape);
    plait_tensor_copy(filling ? &piece : &inside, filling ? &inside : &piece);
}

void plait_box_fill(const plait_box *box, const plait_tensor *whole, void *memory) {
    move_box(box, whole, memory, true);
}

void plait_box_drain(const plait_box *box, const plait_tensor *whole, void *memory) {
    move_box(box, whole, memory, false);
}
