/* What every C test includes: cmocka, assertions on statuses, and a fixture. */
#ifndef PLAIT_TESTS_SUPPORT_H
#define PLAIT_TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "graph/base/arena.h"

/* Both fail the test with the message in `error`. */
#define assert_ok(call, error) test_check_status(call, error, PLAIT_OK, "", __FILE__, __LINE__)
#define assert_fails(call, error, status, words)                                                   \
    test_check_status(call, error, status, words, __FILE__, __LINE__)

void test_check_status(plait_status status, const plait_error *error, plait_status expected,
                       const char *words, const char *file, int line);

/* The `*state` of a test that is listed with TEST_WITH_FIXTURE. */
typedef struct test_fixture {
    plait_arena *arena;
    const char *folder; /* empty at first, and removed afterwards */
    plait_error error;
} test_fixture;

#define TEST_WITH_FIXTURE(test)                                                                    \
    cmocka_unit_test_setup_teardown(test, test_fixture_create, test_fixture_destroy)

int test_fixture_create(void **state);
int test_fixture_destroy(void **state);

/* The path of `name` inside the fixture's folder. */
const char *test_path(test_fixture *fixture, const char *name);

#endif
