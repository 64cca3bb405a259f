#include "tests/support.h"

#include <stdlib.h>
#include <string.h>

#include "graph/base/file.h"
#include "launch/npy.h"

static const char *store_bytes(test_fixture *fixture, const plait_span *parts, size_t count) {
    const char *path = test_path(fixture, "x.npy");
    assert_ok(plait_file_write(path, parts, count, &fixture->error), &fixture->error);
    return path;
}

static const char *store(test_fixture *fixture, char version, const char *header, const void *data,
                         size_t bytes) {
    uint32_t length = (uint32_t)strlen(header);
    plait_span parts[] = {{"\x93NUMPY", 6},
                          {(char[]){version, 0}, 2},
                          {&length, version == 1 ? 2 : 4},
                          {header, length},
                          {data, bytes}};
    return store_bytes(fixture, parts, 5);
}

static const char *header_of(test_fixture *fixture, const char *descr, const char *order,
                             const char *shape) {
    return plait_arena_printf(fixture->arena,
                              "{'descr': %s, 'fortran_order': %s, 'shape': %s, }  \n", descr, order,
                              shape);
}

/* The tensor comes back without its data. */
static plait_tensor assert_reads(test_fixture *fixture, const char *path, const void *expected,
                                 size_t bytes) {
    plait_tensor tensor;
    assert_ok(plait_npy_read(path, &tensor, &fixture->error), &fixture->error);
    assert_memory_equal(tensor.data, expected, bytes);
    free(tensor.data);
    tensor.data = NULL;
    return tensor;
}

static void every_version_reads(void **state) {
    const float data[] = {1, 2, 3, 4, 5, 6};
    for (char version = 1; version <= 3; version++) {
        const char *header = header_of(*state, "'<f4'", "False", "(2, 3)");
        plait_tensor tensor = assert_reads(
            *state, store(*state, version, header, data, sizeof data), data, sizeof data);
        assert_true(tensor.dtype == PLAIT_F32 && tensor.dims == 2);
        assert_memory_equal(tensor.shape, ((int64_t[]){2, 3}), 2 * sizeof(int64_t));
        assert_memory_equal(tensor.strides, ((int64_t[]){3, 1}), 2 * sizeof(int64_t));
    }
}

static void big_endian_fortran_order_becomes_native_row_major(void **state) {
    const char *header = "{\"shape\":(2L,3L),\"fortran_order\":True,\"descr\":\">i2\"}";
    const char *path = store(*state, 1, header, "\0\1\0\4\0\2\0\5\0\3\1\0", 12);
    assert_reads(*state, path, (int16_t[]){1, 2, 3, 4, 5, 256}, 12);
}

static void scalars_empty_arrays_and_odd_bools_read(void **state) {
    const char *path = store(*state, 1, header_of(*state, "'|b1'", "False", "()"), "\7", 1);
    assert_int_equal(assert_reads(*state, path, "\1", 1).dims, 0);
    path = store(*state, 1, header_of(*state, "'<f8'", "True", "(1099511627776, 0)"), "", 0);
    assert_int_equal(assert_reads(*state, path, "", 0).shape[0], INT64_C(1) << 40);
}

static void what_cannot_be_read_is_named(void **state) {
    test_fixture *fixture = *state;
    const struct {
        const char *descr, *order, *shape;
        plait_status status;
        const char *words;
    } cases[] = {
        {"'<c8'", "False", "(1,)", PLAIT_UNSUPPORTED, "'<c8'"},
        {"''", "False", "(1,)", PLAIT_UNSUPPORTED, "dtype"},
        {"[('a', '<f4')]", "False", "(2,)", PLAIT_UNSUPPORTED, "records"},
        {"'<f4'", "False", "(1,1,1,1,1,1,1,1,1,1,1,1,2)", PLAIT_UNSUPPORTED, "13 dimensions"},
        {"'<f4'", "False", "(3,)", PLAIT_INVALID, "8 bytes of data, but its header calls for 12"},
        {"'<f4'", "False", "(1,)", PLAIT_INVALID, "calls for 4"},
        {"'<f4'", "False", "(4611686018427387906,)", PLAIT_INVALID, "impossibly large"},
        {"'<f4'", "False", "(99999999999999999999,)", PLAIT_INVALID, "damaged"},
        {"'<f4'", "False", "(-2,)", PLAIT_INVALID, "damaged"},
        {"'<f4'", "Maybe", "(2,)", PLAIT_INVALID, "damaged"},
    };
    plait_tensor tensor;
    for (int32_t i = 0; i < PLAIT_COUNT_OF(cases); i++) {
        const char *header = header_of(fixture, cases[i].descr, cases[i].order, cases[i].shape);
        const char *path = store(fixture, 1, header, "12345678", 8);
        assert_fails(plait_npy_read(path, &tensor, &fixture->error), &fixture->error,
                     cases[i].status, cases[i].words);
        assert_non_null(strstr(fixture->error.message, path));
    }
    assert_fails(plait_npy_read(store(fixture, 4, "", "", 0), &tensor, &fixture->error),
                 &fixture->error, PLAIT_UNSUPPORTED, "4.0");
}

/* What np.save writes for np.array([[1, 3, 5], [2, 4, 6]], "uint8"). */
static const char from_numpy[] =
    "\x93NUMPY\1\0\x76\0{'descr': '|u1', 'fortran_order': False, 'shape': (2, 3), }"
    "                                                          \n\1\3\5\2\4\6";

static void a_strided_tensor_is_written_as_numpy_would(void **state) {
    test_fixture *fixture = *state;
    plait_tensor tensor = {(uint8_t[]){1, 2, 3, 4, 5, 6}, PLAIT_U8, 2, {2, 3}, {1, 2}};
    const char *path = test_path(fixture, "out.npy");
    assert_ok(plait_npy_write(path, &tensor, &fixture->error), &fixture->error);
    plait_span file;
    assert_ok(plait_file_map(path, &file, &fixture->error), &fixture->error);
    assert_int_equal(file.bytes, sizeof from_numpy - 1);
    assert_memory_equal(file.data, from_numpy, file.bytes);
    plait_file_unmap(file);
}

static void bfloat16_is_written_as_float32(void **state) {
    test_fixture *fixture = *state;
    plait_tensor tensor = {(uint16_t[]){0x3f80, 0xc000, 0x3f00}, PLAIT_BF16, 1, {3}, {1}};
    const char *path = test_path(fixture, "out.npy");
    assert_ok(plait_npy_write(path, &tensor, &fixture->error), &fixture->error);
    assert_int_equal(assert_reads(fixture, path, (float[]){1, -2, 0.5F}, 12).dtype, PLAIT_F32);
}

static void a_file_cut_anywhere_or_with_a_damaged_header_is_refused(void **state) {
    test_fixture *fixture = *state;
    enum { BYTES = sizeof from_numpy - 1, DATA_BYTES = 6 };
    plait_tensor tensor;
    for (size_t at = 0; at < BYTES; at++) {
        const char *path = store_bytes(fixture, &(plait_span){from_numpy, at}, 1);
        assert_int_equal(plait_npy_read(path, &tensor, &fixture->error), PLAIT_INVALID);
        char damaged[BYTES];
        memcpy(damaged, from_numpy, BYTES);
        damaged[at] = '\xff';
        path = store_bytes(fixture, &(plait_span){damaged, BYTES}, 1);
        if (at < BYTES - DATA_BYTES)
            assert_int_not_equal(plait_npy_read(path, &tensor, &fixture->error), PLAIT_OK);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_WITH_FIXTURE(every_version_reads),
        TEST_WITH_FIXTURE(big_endian_fortran_order_becomes_native_row_major),
        TEST_WITH_FIXTURE(scalars_empty_arrays_and_odd_bools_read),
        TEST_WITH_FIXTURE(what_cannot_be_read_is_named),
        TEST_WITH_FIXTURE(a_strided_tensor_is_written_as_numpy_would),
        TEST_WITH_FIXTURE(bfloat16_is_written_as_float32),
        TEST_WITH_FIXTURE(a_file_cut_anywhere_or_with_a_damaged_header_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
