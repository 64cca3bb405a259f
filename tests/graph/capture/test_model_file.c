#include "tests/graph/capture/notation.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "graph/capture/guards.h"
#include "graph/capture/lower.h"
#include "graph/capture/model_file.h"

static float matrix[] = {1, 2, 3, 4, 5, 6}, bias[] = {7, 8};
static const plait_tensor weights[] = {{matrix, PLAIT_F32, 2, {3, 2}, {1, 3}},
                                       {bias, PLAIT_F32, 1, {2}, {1}}};

static plait_status save(test_fixture *f, const test_capture *text, const plait_tensor *tensors,
                         int32_t count) {
    plait_span capture = test_pack_capture(f->arena, text);
    return plait_model_file_write(test_path(f, "model"), capture.data, capture.bytes, tensors,
                                  count, &f->error);
}

static plait_model_file open_file(test_fixture *f, const char *path) {
    plait_model_file file;
    assert_ok(plait_model_file_open(f->arena, path, &file, &f->error), &f->error);
    return file;
}

/* Opens and lowers a file with these contents, in an arena of its own. */
static plait_status try_contents(test_fixture *f, const char *data, size_t bytes) {
    const char *path = test_path(f, "other");
    FILE *stream = fopen(path, "wb");
    assert_true(stream && fwrite(data, 1, bytes, stream) == bytes && fclose(stream) == 0);
    plait_arena *arena = plait_arena_create();
    plait_model_file file;
    plait_graph *graph = NULL;
    const plait_guards *guards;
    plait_status status = plait_model_file_open(arena, path, &file, &f->error);
    if (status == PLAIT_OK)
        status = plait_capture_lower(file.capture, &graph, &f->error);
    if (status == PLAIT_OK)
        status = plait_guards_create(file.capture, graph, &guards, &f->error);
    plait_model_file_close(&file);
    plait_arena_destroy(arena);
    return status;
}

static void weights_come_back_aligned(void **state) {
    test_fixture *f = *state;
    assert_ok(save(f, &test_dense_layer, weights, 2), &f->error);
    plait_model_file file = open_file(f, test_path(f, "model"));
    assert_memory_equal(file.tensors[0].data, matrix, sizeof matrix);
    assert_int_equal(file.tensors[0].strides[1], 3);
    assert_null(file.tensors[1].data);
    assert_memory_equal(file.tensors[2].data, bias, sizeof bias);
    assert_int_equal((uintptr_t)file.tensors[2].data % 64, 0);
    plait_model_file_close(&file);
}

static void tied_weights_are_stored_once(void **state) {
    test_fixture *f = *state;
    const test_capture tied = {.sources = SOURCE("a", "weight", "float32", "3,2", "1,0")
                                   SOURCE("b", "weight", "float32", "2,3", "0,1")};
    const plait_tensor views[] = {weights[0], {matrix, PLAIT_F32, 2, {2, 3}, {3, 1}}};
    assert_ok(save(f, &tied, views, 2), &f->error);
    plait_model_file file = open_file(f, test_path(f, "model"));
    assert_ptr_equal(file.tensors[0].data, file.tensors[1].data);
    plait_model_file_close(&file);
}

static void a_refused_model_leaves_no_file(void **state) {
    test_fixture *f = *state;
    assert_fails(save(f, &test_dense_layer, weights, 1), &f->error, PLAIT_INVALID, "has 2 weights");
    const plait_tensor row_major[] = {{matrix, PLAIT_F32, 2, {3, 2}, {2, 1}}, weights[1]};
    assert_fails(save(f, &test_dense_layer, row_major, 2), &f->error, PLAIT_INVALID, "layout");
    const test_capture missing = {.nodes = NODE("aten.rand.default", "", "float32", "2")};
    assert_fails(save(f, &missing, NULL, 0), &f->error, PLAIT_UNSUPPORTED, "aten.rand.default");
    assert_int_equal(access(test_path(f, "model"), F_OK), -1);
}

static void damage_and_truncation_are_refused(void **state) {
    test_fixture *f = *state;
    assert_ok(save(f, &test_dense_layer, weights, 2), &f->error);
    plait_model_file file = open_file(f, test_path(f, "model"));
    size_t bytes = file.mapping.bytes;
    char *data = memcpy(plait_arena_alloc(f->arena, bytes + 1), file.mapping.data, bytes);
    plait_model_file_close(&file);
    for (size_t kept = 0; kept < bytes; kept++)
        assert_fails(try_contents(f, data, kept), &f->error, PLAIT_INVALID,
                     kept < 8 ? "other: not a Plait model file" : "other: the file is truncated");
    assert_fails(try_contents(f, data, bytes + 1), &f->error, PLAIT_INVALID, "after its end");
    const struct {
        size_t at;
        const char *words;
    } flips[] = {
        {8, "version 3"}, {16, "header fails"}, {90, "header fails"}, {bytes - 1, "blob 1"}};
    for (int32_t i = 0; i < PLAIT_COUNT_OF(flips); i++) {
        data[flips[i].at] ^= 2;
        assert_fails(try_contents(f, data, bytes), &f->error, PLAIT_INVALID, flips[i].words);
        data[flips[i].at] ^= 2;
    }
}

/* The file must never be written again: it stands for those that users keep. */
static void version_1_is_still_read(void **state) {
    test_fixture *f = *state;
    plait_model_file file = open_file(f, VERSION_1_FILE);
    assert_string_equal(file.capture->sources[0].name, "scale");
    assert_memory_equal(file.tensors[0].data, ((float[]){1, 2, 3, 4}), 4 * sizeof(float));
    assert_ok(try_contents(f, file.mapping.data, file.mapping.bytes), &f->error);
    plait_model_file_close(&file);
}

/* The checksum is mended, so the changes reach the reader and the lowerings. Most change a small
 * integer into another, which keeps the header well formed. */
static void a_mutated_header_is_read_or_refused(void **state) {
    enum { LENGTH_AT = 12, CHECKSUM_AT = 16, HEADER_AT = 24, ROUNDS = 3000, SMALL = 16 };
    test_fixture *f = *state;
    plait_model_file file = open_file(f, VERSION_1_FILE);
    char *data = plait_arena_alloc(f->arena, file.mapping.bytes);
    uint32_t length;
    memcpy(&length, (const char *)file.mapping.data + LENGTH_AT, sizeof length);
    unsigned seed = 1;
    int32_t counts[PLAIT_RANK + 1] = {0};
    for (int32_t round = 0; round < ROUNDS; round++) {
        memcpy(data, file.mapping.data, file.mapping.bytes);
        for (int32_t changes = 1 + round % 3; changes > 0;) {
            uint8_t *byte = (uint8_t *)data + HEADER_AT + (uint32_t)rand_r(&seed) % length;
            if (round % 4 == 0 || *byte < SMALL) {
                *byte = (uint8_t)(round % 4 == 0 ? rand_r(&seed) : rand_r(&seed) % 10 - 3);
                changes--;
            }
        }
        uint64_t checksum = XXH3_64bits(data + HEADER_AT, length);
        memcpy(data + CHECKSUM_AT, &checksum, sizeof checksum);
        counts[try_contents(f, data, file.mapping.bytes)]++;
    }
    plait_model_file_close(&file);
    assert_true(counts[PLAIT_OK] > 0 && counts[PLAIT_INVALID] > 0 && counts[PLAIT_UNSUPPORTED] > 0);
    assert_int_equal(counts[PLAIT_OK] + counts[PLAIT_INVALID] + counts[PLAIT_UNSUPPORTED], ROUNDS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_WITH_FIXTURE(weights_come_back_aligned),
        TEST_WITH_FIXTURE(tied_weights_are_stored_once),
        TEST_WITH_FIXTURE(a_refused_model_leaves_no_file),
        TEST_WITH_FIXTURE(damage_and_truncation_are_refused),
        TEST_WITH_FIXTURE(version_1_is_still_read),
        TEST_WITH_FIXTURE(a_mutated_header_is_read_or_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
