/* Checks compiled plans against a scalar interpreter, without an executor or MPI. */
#ifndef PLAIT_TESTS_HARNESS_H
#define PLAIT_TESTS_HARNESS_H

#include "tests/support.h"

#include "graph/ir/build.h"
#include "scheduler/schedule.h"

/* A tensor of any type, as doubles in row-major order. */
typedef struct test_array {
    int32_t dims;
    int64_t shape[PLAIT_MAX_DIMS];
    int64_t count;
    double *at;
} test_array;

test_array test_array_make(plait_arena *arena, const plait_shape *shape, const int64_t *symbols);
void test_unravel(const int64_t *shape, int32_t dims, int64_t flat, int64_t *index);
double *test_element(const test_array *array, const int64_t *index);
double test_apply(plait_function function, double a, double b);

/* reference.c: the value of every live node, by id. */
test_array *test_interpret(const plait_graph *graph, const test_array *sources,
                           const int64_t *symbols, plait_arena *arena);

/* simulator.c: runs the ranks of a plan in turn, and each thread of a kernel in turn, from the
 * last. Every port and scratch area meets a page that faults. Returns the outputs; `failed` gets
 * the message of a failed check, or NULL. */
test_array *test_simulate(const plait_plan *plan, const plait_graph *graph,
                          const test_array *sources, const int64_t *symbols, int32_t threads,
                          plait_arena *arena, const char **failed);

/* Copies a piece from `whole` to its memory; or back, if there are `writes` to count that in. */
void test_move_piece(const int64_t *values, const plait_piece *piece, char *memory,
                     const test_array *whole, const test_array *writes);

/* harness.c: one graph, and how to plan it. */
typedef struct test_case {
    plait_arena *arena;
    plait_graph *graph;
    uint64_t random;
    int64_t symbols[2];
    int32_t isa, rank_count;
    plait_strategy strategy;
    plait_mesh mesh;
    int32_t ranks_on_a_host; /* 0 for all */
    uint32_t slow_ranks;     /* a bit for each that has half the speed */
    int64_t memory_bytes, memory_limit_bytes;
    bool skips_compiler;
    double tolerance; /* as a share of an output's largest value; 0 demands equality */
    double scale;     /* sources are whole numbers from -3 to 3 times this */
    plait_error error;
} test_case;

/* Tests follow the variables PLAIT_ISA and PLAIT_COMPILER, as Plait does. */
int32_t test_best_isa(void);
const char *test_compiler(void);

/* In process, on the best instruction set, with symbols 0 and 1 at 5 and 19. */
test_case test_case_start(plait_arena *arena, uint64_t seed);
int64_t test_random(test_case *c, int64_t low, int64_t high);

/* Sizes in a shape: a number, or one of the two symbols. */
enum { S0 = -1, S1 = -2 };
plait_size test_size(const test_case *c, int64_t size);
plait_shape test_shape(const test_case *c, int32_t dims, const int64_t *sizes);
#define SHAPE(c, ...)                                                                              \
    test_shape(c, PLAIT_COUNT_OF(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})

plait_value test_source(test_case *c, plait_role role, plait_dtype dtype, plait_shape shape);
#define INPUT(c, ...) test_source(c, PLAIT_ROLE_INPUT, PLAIT_F32, SHAPE(c, __VA_ARGS__))
#define WEIGHT(c, ...) test_source(c, PLAIT_ROLE_WEIGHT, PLAIT_F32, SHAPE(c, __VA_ARGS__))
void test_output(test_case *c, plait_value value);

/* a with b, which is broadcast to it. */
plait_value test_binary(test_case *c, plait_function function, plait_value a, plait_value b);
plait_value test_reshape(test_case *c, plait_value x, plait_shape shape);
plait_value test_layer_norm(test_case *c, plait_value x);

plait_status test_try_plan(test_case *c, plait_plan **plan);
plait_plan *test_plan(test_case *c);
test_array *test_make_sources(test_case *c);
void test_assert_output(const test_case *c, const plait_plan *plan, int32_t output,
                        const test_array *found, const test_array *wanted);
/* Compares the plan with the interpreter at the case's symbols, on one thread and on three. */
void test_compare(test_case *c, const plait_plan *plan);
/* Plans, compares, and returns how many steps the first rank takes in a call. */
int32_t test_check(test_case *c);

/* random_graph.c: fills the case's graph. All its arithmetic is exact. */
void test_make_random_graph(test_case *c);

#endif
