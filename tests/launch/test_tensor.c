#include <stdlib.h>
#include <string.h>

#include "graph/base/dtype.h"
#include "launch/tensor.h"
#include "tests/support.h"

enum { ROOM_BYTES = 1 << 16, ROUNDS = 500 };

/* Lays the dimensions out in a rotated order, with gaps and reversals, at an odd address. */
static void scatter(plait_tensor *tensor, char *room, unsigned *seed) {
    int64_t stride = 1;
    int32_t first = rand_r(seed);
    for (int32_t i = 0; i < tensor->dims; i++) {
        int32_t dim = (first % tensor->dims + i) % tensor->dims;
        stride += rand_r(seed) % 4 == 0;
        tensor->strides[dim] = rand_r(seed) % 4 == 0 ? -stride : stride;
        stride *= tensor->shape[dim];
    }
    tensor->data = room + ROOM_BYTES / 2 + 1;
}

static char *element(const plait_tensor *tensor, int64_t index) {
    int64_t offset = 0;
    for (int32_t i = 0; i < tensor->dims; index /= tensor->shape[i++])
        offset += index % tensor->shape[i] * tensor->strides[i];
    return (char *)tensor->data + offset * plait_dtypes[tensor->dtype].bytes;
}

static void a_copy_writes_each_element_and_nothing_else(void **state) {
    test_fixture *f = *state;
    unsigned seed = 1;
    char *source = PLAIT_NEW(f->arena, char, ROOM_BYTES);
    char *target = PLAIT_NEW(f->arena, char, ROOM_BYTES);
    char *expected = PLAIT_NEW(f->arena, char, ROOM_BYTES);
    for (int i = 0; i < ROOM_BYTES; i++)
        source[i] = (char)rand_r(&seed);
    for (int round = 0; round < ROUNDS; round++) {
        plait_tensor from = {.dtype = round % PLAIT_DTYPE_COUNT, .dims = rand_r(&seed) % 5};
        for (int32_t i = 0; i < from.dims; i++)
            from.shape[i] = rand_r(&seed) % 5;
        plait_tensor to = from;
        scatter(&from, source, &seed);
        scatter(&to, target, &seed);
        from.strides[0] *= round % 7 != 0;
        plait_span span = plait_tensor_span(&from);
        size_t bytes = (size_t)plait_dtypes[from.dtype].bytes;
        for (int64_t i = 0; i < plait_tensor_count(&from); i++) {
            memcpy(expected + (element(&to, i) - target), element(&from, i), bytes);
            assert_in_range(element(&from, i) - (const char *)span.data, 0, span.bytes - bytes);
        }
        plait_tensor_copy(&to, &from);
        assert_int_equal(memcmp(target, expected, ROOM_BYTES), 0);
    }
}

static void a_box_is_used_in_place_only_in_its_own_layout(void **state) {
    (void)state;
    float data[4][3] = {{0}};
    plait_tensor whole = {data, PLAIT_F32, 2, {4, 3}, {3, 1}};
    plait_box rows = {.start = {2, 0}, .layout = {NULL, PLAIT_F32, 2, {2, 3}, {3, 1}}};
    plait_box row = {.start = {1, 1}, .layout = {NULL, PLAIT_F32, 2, {1, 2}, {77, 1}}};
    plait_box columns = {.start = {0, 1}, .layout = {NULL, PLAIT_F32, 2, {4, 2}, {2, 1}}};
    void *memory;
    assert_true(plait_box_find(&rows, &whole, &memory) && memory == &data[2][0]);
    assert_true(plait_box_find(&row, &whole, &memory) && memory == &data[1][1]);
    assert_false(plait_box_find(&columns, &whole, &memory));
    whole.data = (char *)data + 1;
    assert_false(plait_box_find(&row, &whole, &memory));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_WITH_FIXTURE(a_copy_writes_each_element_and_nothing_else),
        cmocka_unit_test(a_box_is_used_in_place_only_in_its_own_layout),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
