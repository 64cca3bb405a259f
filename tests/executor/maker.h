/* Writing programs by hand, over the kernels of kernels.h. They have one symbol, s0. */
#ifndef PLAIT_TESTS_EXECUTOR_MAKER_H
#define PLAIT_TESTS_EXECUTOR_MAKER_H

#include "tests/support.h"

#include "executor/executor.h"
#include "tests/executor/kernels.h"

enum { LITTLE_WORK = 10, MUCH_WORK = 1000000 };

typedef struct maker {
    plait_arena *arena;
    plait_program *program;
    plait_routine *routine; /* the one that is being written */
    plait_ref length;       /* s0 */
    plait_ref bytes;        /* of s0 elements */
} maker;

maker maker_start(test_fixture *fixture);
plait_ref add_constant(maker *make, int64_t value);
plait_ref add_formula(maker *make, plait_formula_op op, plait_ref left, plait_ref right);

/* An arena buffer lies above all the earlier ones. */
int32_t add_buffer(maker *make, plait_place place, int32_t index, plait_ref bytes);

/* The step waits, and is valid until the next is added. */
plait_step *add_step(maker *make, test_kernel kernel, int64_t work, const int32_t *buffers,
                     int32_t buffer_count);
#define ADD_STEP(make, kernel, work, ...)                                                          \
    add_step(make, kernel, work, (int32_t[]){__VA_ARGS__},                                         \
             PLAIT_COUNT_OF(((int32_t[]){__VA_ARGS__})))
void add_collective(maker *make, plait_step_kind kind, int32_t from, int32_t to,
                    const plait_ref *counts, int32_t count_count);

/* A recipe that applies `kernel` to some weights. Returns main's buffer for its resident. */
int32_t add_recipe(maker *make, uint64_t key, test_kernel kernel, const int32_t *ports,
                   int32_t port_count);

/* output 0 = mirror(mirror(input 0)), through the arena. */
void add_two_mirrors(maker *make, int64_t work);
/* Whether a run of that program on `length` elements succeeds and is right. */
bool two_mirrors_work(plait_executable *executable, int64_t length);

plait_executor *create_executor(int32_t threads);
plait_executable *load_program(plait_executor *executor, const maker *make);

/* Stands in for a job in which every rank holds the same values. */
typedef struct fake_job {
    int32_t entered, advanced;
    plait_status answer;
    int64_t last_gathered; /* the count of the last rank */
} fake_job;

/* They are for two ranks, of which this is the first. */
plait_collectives fake_collectives(fake_job *job);

#endif
