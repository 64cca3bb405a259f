/* Loads a chain of products from a model file, runs it, and prints each process's peak resident
 * set, which must be under the memory limit if there is one. Options come from PLAIT_* variables.
 *
 *     launch_loading ROWS WIDTH WIDTH...
 */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "executor/clock.h"
#include "graph/base/text.h"
#include "tests/graph/capture/notation.h"
#include "tests/launch/network.h"

enum { CHECKED_ROWS = 3 };

typedef struct chain {
    int64_t rows;
    int64_t *widths; /* one more than there are layers */
    int32_t layers;
} chain;

/* Element `at` of weight `seed`, or of the input for -1. Its variance is 1. */
static float element(int64_t seed, int64_t at) {
    uint64_t bits = ((uint64_t)at + ((uint64_t)seed << 40)) * UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return (float)(int32_t)(bits >> 32) * 0x1p-31F * 1.732F;
}

static plait_tensor make_matrix(int64_t rows, int64_t columns, int64_t seed) {
    float *data = malloc((size_t)(rows * columns) * sizeof *data);
    float scale = seed < 0 ? 1 : 1 / sqrtf((float)rows);
    if (!data)
        abort();
    for (int64_t i = 0; i < rows * columns; i++)
        data[i] = scale * element(seed, i);
    return (plait_tensor){data, PLAIT_F32, 2, {rows, columns}, {columns, 1}};
}

static plait_span capture(plait_arena *arena, const chain *c) {
    plait_text sources = {.arena = arena};
    plait_text nodes = {.arena = arena};
    plait_text_printf(&sources, SOURCE("x", "input", "float32", "%" PRId64 ",%" PRId64, "0,1"),
                      c->rows, c->widths[0]);
    for (int32_t i = 0; i < c->layers; i++) {
        plait_text_printf(&sources,
                          SOURCE("w%d", "weight", "float32", "%" PRId64 ",%" PRId64, "0,1"), i,
                          c->widths[i], c->widths[i + 1]);
        plait_text_printf(&nodes,
                          NODE("aten.mm.default", "'self':{'tensor':%d},'mat2':{'tensor':%d}",
                               "float32", "%" PRId64 ",%" PRId64),
                          i ? c->layers + i : 0, 1 + i, c->rows, c->widths[i + 1]);
    }
    const char *output =
        plait_arena_printf(arena, "{'name':'y','tensor':%d,'order':[0,1]}", 2 * c->layers);
    return test_pack_capture(arena, &(test_capture){.sources = plait_text_string(&sources),
                                                    .nodes = plait_text_string(&nodes),
                                                    .outputs = output});
}

/* In a child, so that the weights are never in the controller's memory. */
static void save(test_fixture *f, const chain *c, const char *path) {
    pid_t child = fork();
    if (child == 0) {
        plait_tensor *weights = PLAIT_NEW(f->arena, plait_tensor, c->layers);
        for (int32_t i = 0; i < c->layers; i++)
            weights[i] = make_matrix(c->widths[i], c->widths[i + 1], i);
        plait_span bytes = capture(f->arena, c);
        if (plait_captured_save(bytes.data, bytes.bytes, weights, c->layers, path, &f->error))
            _exit(puts(f->error.message) + fflush(stdout) + 1);
        _exit(0);
    }
    int status;
    assert_true(waitpid(child, &status, 0) == child && status == 0);
}

static void check_row(test_fixture *f, const chain *c, int64_t row, const float *y) {
    double *x = PLAIT_NEW(f->arena, double, c->widths[0]);
    for (int64_t i = 0; i < c->widths[0]; i++)
        x[i] = element(-1, row * c->widths[0] + i);
    for (int32_t layer = 0; layer < c->layers; layer++) {
        int64_t in = c->widths[layer], out = c->widths[layer + 1];
        double *sums = PLAIT_NEW(f->arena, double, out);
        for (int64_t i = 0; i < in; i++) {
            double factor = x[i] / sqrt((double)in);
            for (int64_t j = 0; j < out; j++)
                sums[j] += factor * element(layer, i * out + j);
        }
        x = sums;
    }
    for (int64_t j = 0, width = c->widths[c->layers]; j < width; j++)
        if (!(fabs(y[row * width + j] - x[j]) < 1e-3))
            fail_msg("[%" PRId64 ", %" PRId64 "] is %g, not %g", row, j, y[row * width + j], x[j]);
}

static void check_peak(test_fixture *f, const char *who, int64_t pid, int64_t limit) {
    FILE *file = fopen(plait_arena_printf(f->arena, "/proc/%" PRId64 "/status", pid), "re");
    assert_non_null(file);
    int64_t peak = 0;
    for (char line[256]; fgets(line, sizeof line, file);)
        if (strncmp(line, "VmHWM:", strlen("VmHWM:")) == 0)
            peak = 1024 * strtoll(line + strlen("VmHWM:"), NULL, 10);
    (void)fclose(file);
    printf("%s: a peak of %" PRId64 " MiB\n", who, peak >> 20);
    assert_in_range(peak, 1, limit ? limit : INT64_MAX);
}

static void check_peaks(test_fixture *f, plait_runtime *runtime) {
    char *text;
    assert_ok(plait_settings_read(NULL, 0, "memory_limit", &text, &f->error), &f->error);
    int64_t limit = strtoll(text, NULL, 10);
    plait_free(text);
    plait_stats stats = test_stats(f, runtime);
    assert_true(stats.rank_count > 1);
    check_peak(f, "the controller", getpid(), limit);
    for (int32_t i = 0; i < stats.rank_count; i++)
        check_peak(f,
                   plait_arena_printf(f->arena, "rank %d, with %" PRId64 " MiB of weights", i,
                                      stats.ranks[i].weight_bytes >> 20),
                   stats.ranks[i].pid, limit);
}

static void a_large_model_is_right_and_within_the_limit(void **state) {
    const chain *c = *state;
    test_fixture *f;
    assert_int_equal(test_fixture_create((void **)&f), 0);
    const char *path = test_path(f, "chain.plait");
    save(f, c, path);
    plait_runtime *runtime = plait_runtime_create(PLAIT_COMMAND);
    plait_model *model;
    plait_status status = plait_model_load(runtime, path, NULL, 0, &model, &f->error);
    unlink(path);
    assert_ok(status, &f->error);
    plait_tensor x = make_matrix(c->rows, c->widths[0], -1);
    plait_tensor y = make_matrix(c->rows, c->widths[c->layers], -1);
    int64_t start_ms = plait_clock_ms();
    assert_ok(plait_model_run(model, &(plait_arguments){&x, 1, NULL, 0}, &y, &f->error), &f->error);
    printf("the first call took %" PRId64 " ms\n", plait_clock_ms() - start_ms);
    check_peaks(f, runtime);
    plait_model_destroy(model);
    plait_runtime_destroy(runtime);
    for (int64_t i = 0; i < CHECKED_ROWS && i < c->rows; i++)
        check_row(f, c, c->rows - 1 - i * (c->rows / CHECKED_ROWS + 1) % c->rows, y.data);
    free(x.data);
    free(y.data);
    assert_int_equal(test_fixture_destroy((void **)&f), 0);
}

int main(int argc, char **argv) {
    if (argc < 4)
        return 2;
    plait_arena *arena = plait_arena_create();
    chain c = {strtoll(argv[1], NULL, 10), PLAIT_NEW(arena, int64_t, argc), argc - 3};
    for (int i = 2; i < argc; i++)
        c.widths[i - 2] = strtoll(argv[i], NULL, 10);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(a_large_model_is_right_and_within_the_limit, &c)};
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    plait_arena_destroy(arena);
    return failed;
}
