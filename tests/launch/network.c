#include "tests/launch/network.h"

#include <inttypes.h>
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "graph/base/pack.h"

enum { PATIENCE_STEPS = 3000, STEP_MS = 10, PRIVATE = 0700 };

#define BATCH "{ size 0 }"
#define ROWS(width) "dtype float32 shape [ " BATCH " " width " ]"
#define WEIGHT(name, shape)                                                                        \
    "{ name " name " role weight dtype float32 shape [ " shape " ] order [ 0 1 ] }"
#define NODE(op, arguments, type)                                                                  \
    "{ op aten." op " module net line net.py:1 arguments { " arguments " } results [ { " type      \
    " } ] }"

/* The tensors are numbered: ids, table, up, down, total, calls, and then the nodes' results. */
/* clang-format off */
static const char format[] =
    "{ symbols [ { name s0 low 0 high 100000 example 5 } ]"
    "  sizes [ ] conditions [ ] scalars [ ] signature <bytes>"
    "  sources [ { name ids role input dtype int64 shape [ " BATCH " ] order [ 0 ] } "
        WEIGHT("table", "11 40") " " WEIGHT("up", "40 331") " " WEIGHT("down", "331 40") " %s ]"
    "  nodes [ "
        NODE("embedding.default", "weight { tensor 1 } indices { tensor 0 }", ROWS("40")) " "
        NODE("mm.default", "self { tensor %d } mat2 { tensor 2 }", ROWS("331")) " "
        NODE("relu.default", "self { tensor %d }", ROWS("331")) " "
        NODE("mm.default", "self { tensor %d } mat2 { tensor 3 }", ROWS("40")) " %s ]"
    "  outputs [ %s ] }";
static const char plain_outputs[] = "{ name y tensor 7 order [ 0 1 ] }";
static const char counting_sources[] =
    "{ name total role input " ROWS("40") " order [ 0 1 ] } "
    "{ name calls role state dtype float32 shape [ 1 1 ] order [ 0 1 ] }";
static const char counting_nodes[] =
    NODE("add.Tensor", "self { tensor 4 } other { tensor 9 } alpha 1", ROWS("40")) " "
    NODE("add.Scalar", "self { tensor 5 } other 1 alpha 1", "dtype float32 shape [ 1 1 ]");
static const char counting_outputs[] =
    "{ name total tensor 10 order [ 0 1 ] overwrites 4 } { name y tensor 9 order [ 1 0 ] } "
    "{ name calls tensor 11 order [ 0 1 ] overwrites 5 } { name count tensor 11 order [ 0 1 ] }";
/* clang-format on */

static int32_t count_items(char *const *words) {
    int32_t count = 0;
    for (int32_t depth = 0; depth > 0 || !strchr("]}", **words); words++) {
        count += depth == 0;
        depth += (strchr("[{", **words) != NULL) - (strchr("]}", **words) != NULL);
    }
    return count;
}

/* Turns words, brackets and braces that are parted by spaces into msgpack. */
static plait_span pack(plait_arena *arena, char *text) {
    char **words = NULL;
    int32_t count = 0;
    for (char *rest, *word = strtok_r(text, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
        PLAIT_PUSH(arena, words, count, word);
    plait_packer packer = {.arena = arena};
    for (int32_t i = 0; i < count; i++) {
        char first = words[i][0];
        if (first == '[')
            plait_pack_array(&packer, count_items(words + i + 1));
        else if (first == '{')
            plait_pack_map(&packer, count_items(words + i + 1) / 2);
        else if (first == '<')
            plait_pack_bytes(&packer, words[i], strlen(words[i]));
        else if (strchr("0123456789", first))
            plait_pack_int(&packer, strtoll(words[i], NULL, 10));
        else if (!strchr("]}", first))
            plait_pack_string(&packer, words[i]);
    }
    return (plait_span){packer.data, packer.length};
}

plait_tensor test_matrix(test_fixture *fixture, int64_t rows, int64_t columns, uint32_t seed) {
    float *data = PLAIT_NEW(fixture->arena, float, (rows * columns));
    for (int64_t i = 0; i < rows * columns; i++)
        data[i] = (float)rand_r(&seed) / (float)RAND_MAX - 0.5F;
    return (plait_tensor){data, PLAIT_F32, 2, {rows, columns}, {columns, 1}};
}

plait_tensor test_ids(test_fixture *fixture, int64_t count) {
    int64_t *data = PLAIT_NEW(fixture->arena, int64_t, count);
    for (int64_t i = 0; i < count; i++)
        data[i] = (7 * i + count) % NETWORK_WORDS;
    return (plait_tensor){data, PLAIT_I64, 1, {count}, {1}};
}

test_network test_network_make(test_fixture *fixture, bool counting) {
    int first = counting ? 6 : 4;
    char *text = plait_arena_printf(fixture->arena, format, counting ? counting_sources : "", first,
                                    first + 1, first + 2, counting ? counting_nodes : "",
                                    counting ? counting_outputs : plain_outputs);
    test_network network = {fixture,
                            pack(fixture->arena, text),
                            {test_matrix(fixture, NETWORK_WORDS, NETWORK_WIDTH, 1),
                             test_matrix(fixture, NETWORK_WIDTH, NETWORK_HIDDEN, 2),
                             test_matrix(fixture, NETWORK_HIDDEN, NETWORK_WIDTH, 3),
                             test_matrix(fixture, 1, 1, 0)},
                            NETWORK_CALLS + counting};
    *(float *)network.weights[NETWORK_CALLS].data = 0;
    return network;
}

static float at(const plait_tensor *matrix, int64_t row, int64_t column) {
    return ((const float *)matrix->data)[row * matrix->strides[0] + column * matrix->strides[1]];
}

plait_tensor test_network_reference(const test_network *network, const plait_tensor *ids) {
    const plait_tensor *weights = network->weights;
    plait_tensor y = test_matrix(network->fixture, ids->shape[0], NETWORK_WIDTH, 0);
    for (int64_t row = 0; row < ids->shape[0]; row++) {
        int64_t word = ((const int64_t *)ids->data)[row * ids->strides[0]];
        double sums[NETWORK_WIDTH] = {0};
        for (int64_t unit = 0; unit < NETWORK_HIDDEN; unit++) {
            double hidden = 0;
            for (int64_t i = 0; i < NETWORK_WIDTH; i++)
                hidden += at(&weights[NETWORK_TABLE], word, i) * at(&weights[NETWORK_UP], i, unit);
            for (int64_t i = 0; i < NETWORK_WIDTH; i++)
                sums[i] += fmax(hidden, 0) * at(&weights[NETWORK_DOWN], unit, i);
        }
        for (int64_t i = 0; i < NETWORK_WIDTH; i++)
            ((float *)y.data)[row * NETWORK_WIDTH + i] = (float)sums[i];
    }
    return y;
}

plait_model *test_network_create(const test_network *network, plait_runtime *runtime,
                                 const char *ranks, const char *strategy) {
    plait_error *error = &network->fixture->error;
    const plait_setting settings[] = {{"ranks", ranks}, {"strategy", strategy}};
    plait_model *model;
    assert_ok(plait_model_create(runtime, network->captured.data, network->captured.bytes, settings,
                                 PLAIT_COUNT_OF(settings), &model, error),
              error);
    for (int32_t i = 0; i < network->weight_count; i++)
        assert_ok(plait_model_set_weight(model, i, &network->weights[i], (uint64_t)i + 1, 1, error),
                  error);
    return model;
}

const char *test_network_save(const test_network *network) {
    test_fixture *f = network->fixture;
    const char *path = test_path(f, "net.plait");
    assert_ok(plait_captured_save(network->captured.data, network->captured.bytes, network->weights,
                                  network->weight_count, path, &f->error),
              &f->error);
    return path;
}

plait_status test_network_run(const test_network *network, plait_model *model,
                              const plait_tensor *ids, plait_tensor *y) {
    test_fixture *f = network->fixture;
    plait_arguments arguments = {.inputs = ids, .input_count = 1};
    PLAIT_TRY(plait_model_shape_outputs(model, &arguments, y, &f->error));
    y->data = test_matrix(f, y->shape[0], y->shape[1], 0).data;
    return plait_model_run(model, &arguments, y, &f->error);
}

void test_network_check(const test_network *network, plait_model *model, int64_t count) {
    plait_tensor ids = test_ids(network->fixture, count);
    plait_tensor y;
    assert_ok(test_network_run(network, model, &ids, &y), &network->fixture->error);
    plait_tensor expected = test_network_reference(network, &ids);
    test_assert_close(&y, &expected);
}

void test_assert_close(const plait_tensor *matrix, const plait_tensor *expected) {
    assert_true(matrix->dims == 2 && matrix->dtype == PLAIT_F32);
    assert_memory_equal(matrix->shape, expected->shape, 2 * sizeof(int64_t));
    for (int64_t row = 0; row < matrix->shape[0]; row++)
        for (int64_t column = 0; column < matrix->shape[1]; column++)
            if (!(fabsf(at(matrix, row, column) - at(expected, row, column)) <= 1e-4F))
                fail_msg("element [%" PRId64 ", %" PRId64 "] is %g, not %g", row, column,
                         at(matrix, row, column), at(expected, row, column));
}

plait_stats test_stats(test_fixture *fixture, plait_runtime *runtime) {
    plait_stats *stats;
    assert_ok(plait_runtime_stats(runtime, &stats, &fixture->error), &fixture->error);
    plait_stats copy = *stats;
    for (int32_t i = 0; i < stats->rank_count; i++)
        assert_true(stats->ranks[i].host[0] && stats->ranks[i].cpus[0] >= 0);
    copy.ranks = plait_arena_copy(fixture->arena, stats->ranks,
                                  (size_t)stats->rank_count * sizeof *stats->ranks);
    plait_free(stats);
    return copy;
}

void test_watch_jobs(test_fixture *fixture) {
    const char *folder = test_path(fixture, "jobs");
    assert_ok(plait_folder_make(folder, PRIVATE, &fixture->error), &fixture->error);
    setenv("TMPDIR", folder, 1);
}

void test_assert_no_job_files(test_fixture *fixture) {
    const char *folder = test_path(fixture, "jobs");
    unsetenv("TMPDIR");
    for (int step = 0; rmdir(folder) != 0; step++) {
        assert_in_range(step, 0, PATIENCE_STEPS);
        poll(NULL, 0, STEP_MS);
    }
}

void test_assert_ends(int64_t pid) {
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%" PRId64 "/exe", pid);
    /* A process that has ended has no program, even before it is reaped. */
    for (int step = 0; access(path, F_OK) == 0; step++) {
        assert_in_range(step, 0, PATIENCE_STEPS);
        poll(NULL, 0, STEP_MS);
    }
}
