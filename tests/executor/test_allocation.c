/* The linker sends the executor's allocations through the counting functions here. */
#include "tests/executor/maker.h"

#include <sys/types.h>

static int allocations;

/* NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): the linker's names. */
#define COUNT_CALLS(name, parameters, arguments)                                                   \
    void *__real_##name parameters;                                                                \
    void *__wrap_##name parameters;                                                                \
    void *__wrap_##name parameters {                                                               \
        allocations++;                                                                             \
        return __real_##name arguments;                                                            \
    }

COUNT_CALLS(malloc, (size_t bytes), (bytes))
COUNT_CALLS(calloc, (size_t count, size_t bytes), (count, bytes))
COUNT_CALLS(aligned_alloc, (size_t alignment, size_t bytes), (alignment, bytes))
COUNT_CALLS(mmap, (void *at, size_t bytes, int access, int flags, int file, off_t offset),
            (at, bytes, access, flags, file, offset))
/* NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses) */

static void programs_share_one_arena_and_then_allocate_nothing(void **state) {
    enum { LENGTH = 1 << 19 };
    plait_executor *executor = create_executor(2);
    maker make = maker_start(*state);
    add_two_mirrors(&make, MUCH_WORK);
    plait_executable *first = load_program(executor, &make),
                     *second = load_program(executor, &make);
    allocations = 0;
    assert_true(two_mirrors_work(first, LENGTH));
    assert_int_not_equal(allocations, 0);
    assert_in_range(plait_executor_count(executor).arena_bytes, 8 * LENGTH, 12 * LENGTH);

    allocations = 0;
    assert_true(two_mirrors_work(first, LENGTH));
    assert_true(two_mirrors_work(second, LENGTH));
    assert_true(two_mirrors_work(first, 100));
    assert_true(two_mirrors_work(first, LENGTH + 100));
    assert_int_equal(allocations, 0);

    plait_executable_destroy(first);
    plait_executable_destroy(second);
    assert_int_equal(plait_executor_count(executor).arena_bytes, 0);
    plait_executor_destroy(executor);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_WITH_FIXTURE(programs_share_one_arena_and_then_allocate_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
