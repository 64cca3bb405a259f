/* A small model for the tests of launch/, with a scalar reference:
 *
 *     y = relu(table[ids] @ up) @ down
 *
 * The number of ids is symbolic. A counting network has a second input, to which it adds y in
 * place, and counts its calls in its state; the count is its second output. */
#ifndef PLAIT_TESTS_NETWORK_H
#define PLAIT_TESTS_NETWORK_H

#include "graph/base/file.h"
#include "plait.h"
#include "tests/support.h"

enum { NETWORK_WORDS = 11, NETWORK_WIDTH = 40, NETWORK_HIDDEN = 331 };
enum { NETWORK_TABLE, NETWORK_UP, NETWORK_DOWN, NETWORK_CALLS };

typedef struct test_network {
    test_fixture *fixture;
    plait_span captured;
    plait_tensor weights[NETWORK_CALLS + 1];
    int32_t weight_count;
} test_network;

/* Everything that these make lives in the fixture's arena. */
test_network test_network_make(test_fixture *fixture, bool counting);
/* Row-major, and filled with values that depend on the seed. */
plait_tensor test_matrix(test_fixture *fixture, int64_t rows, int64_t columns, uint32_t seed);
plait_tensor test_ids(test_fixture *fixture, int64_t count);
plait_tensor test_network_reference(const test_network *network, const plait_tensor *ids);

/* Weight i gets identity i + 1, and epoch 1. */
plait_model *test_network_create(const test_network *network, plait_runtime *runtime,
                                 const char *ranks, const char *strategy);
/* Saves it in the fixture's folder, and returns the path. */
const char *test_network_save(const test_network *network);

/* For a network that does not count. */
plait_status test_network_run(const test_network *network, plait_model *model,
                              const plait_tensor *ids, plait_tensor *y);
/* Runs it on that many ids, and compares the result with the reference. */
void test_network_check(const test_network *network, plait_model *model, int64_t count);

void test_assert_close(const plait_tensor *matrix, const plait_tensor *expected);

/* A copy in the fixture's arena, without the ranks' hosts and CPUs. */
plait_stats test_stats(test_fixture *fixture, plait_runtime *runtime);

/* Has jobs keep their files in a new folder, and later asserts that it is or soon becomes empty. */
void test_watch_jobs(test_fixture *fixture);
void test_assert_no_job_files(test_fixture *fixture);
/* Asserts that the process has ended, or does so soon. */
void test_assert_ends(int64_t pid);

#endif
