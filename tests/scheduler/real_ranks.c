/* Runs on every rank of an MPI job: plans go through the real executor and the real transfers. Each
 * rank makes the same plan, runs its own program, and checks all the outputs against the
 * interpreter. `real_ranks FIRST COUNT` tries other random graphs. */
#include "comm/world.h"
#include "executor/executor.h"
#include "tests/scheduler/layers.h"

#include <stdlib.h>
#include <string.h>

typedef struct job {
    plait_world world;
    plait_executor *executor;
    long first_seed, seed_count;
} job;

typedef struct call {
    test_case *c;
    const test_array *sources;
    int64_t *values;
} call;

static void **make_pieces(const call *k, const plait_piece *pieces, int32_t count, bool fills) {
    void **memory = PLAIT_NEW(k->c->arena, void *, count);
    for (int32_t i = 0; i < count; i++) {
        memory[i] = plait_arena_alloc(k->c->arena, (size_t)k->values[pieces[i].bytes]);
        if (fills)
            test_move_piece(k->values, &pieces[i], memory[i], &k->sources[pieces[i].port], NULL);
    }
    return memory;
}

/* Ranks write different elements, so the sum of their arrays is the whole output. */
static test_array join_output(job *j, const call *k, const plait_routine *main, void **memory,
                              int32_t port) {
    test_case *c = k->c;
    test_array own[2], all[2];
    for (int32_t i = 0; i < 2; i++) {
        own[i] = test_array_make(c->arena, &c->graph->outputs[port].shape, c->symbols);
        all[i] = test_array_make(c->arena, &c->graph->outputs[port].shape, c->symbols);
    }
    for (int32_t i = 0; i < main->output_count; i++)
        if (main->outputs[i].port == port)
            test_move_piece(k->values, &main->outputs[i], memory[i], &own[0], &own[1]);
    for (int32_t i = 0; i < 2; i++)
        assert_ok(plait_world_all_reduce(&j->world, own[i].at, all[i].at, own[i].count, PLAIT_F64,
                                         PLAIT_FN_ADD, &c->error),
                  &c->error);
    for (int64_t i = 0; i < all[1].count; i++)
        assert_true(all[1].at[i] == 1);
    return all[0];
}

/* Runs the plan several times, which must all give the same bits. */
static void compare(job *j, test_case *c, const plait_plan *plan) {
    plait_program idle = {0};
    const plait_program *program =
        j->world.rank < plan->program_count ? &plan->programs[j->world.rank] : &idle;
    const plait_routine *main = &program->main;
    call k = {c, test_make_sources(c), PLAIT_NEW(c->arena, int64_t, program->formula_count)};
    assert_ok(plait_program_evaluate(program, c->symbols, k.values, &c->error), &c->error);
    plait_weight_stamp *stamps = PLAIT_NEW(c->arena, plait_weight_stamp, c->graph->source_count);
    for (int32_t i = 0; i < c->graph->source_count; i++)
        stamps[i] = (plait_weight_stamp){(uint64_t)i + 1, 1};
    plait_executable *executable;
    assert_ok(plait_executable_create(j->executor, program, &executable, &c->error), &c->error);
    for (int32_t r = 0; r < program->recipe_count; r++) {
        const plait_routine *recipe = &program->recipes[r].routine;
        void **pieces = make_pieces(&k, recipe->inputs, recipe->input_count, true);
        assert_ok(plait_executable_make_resident(executable, r, stamps, pieces, NULL, &c->error),
                  &c->error);
    }
    void **first = NULL;
    for (int32_t i = 0; i < 3; i++) {
        void **outputs = make_pieces(&k, main->outputs, main->output_count, false);
        plait_run run = {.symbols = c->symbols,
                         .inputs = make_pieces(&k, main->inputs, main->input_count, true),
                         .outputs = outputs,
                         .stamps = stamps,
                         .collectives = &(plait_collectives){&j->world, plait_world_transfer,
                                                             plait_world_advance}};
        assert_ok(plait_executable_run(executable, &run, &c->error), &c->error);
        first = first ? first : outputs;
        for (int32_t o = 0; o < main->output_count; o++)
            assert_memory_equal(outputs[o], first[o], k.values[main->outputs[o].bytes]);
    }
    plait_executable_destroy(executable);
    const test_array *wanted = test_interpret(c->graph, k.sources, c->symbols, c->arena);
    for (int32_t o = 0; o < c->graph->output_count; o++) {
        test_array found = join_output(j, &k, main, first, o);
        test_assert_output(c, plan, o, &found, &wanted[c->graph->outputs[o].value->id]);
    }
}

/* Rank 0 goes first, so that the others find its kernels in the cache. */
static void take_turns(job *j, bool is_before) {
    plait_error error;
    char nothing = 0;
    if (is_before == (j->world.rank != 0))
        assert_ok(plait_world_broadcast(&j->world, &nothing, 1, 0, &error), &error);
}

static void compare_at_sizes(job *j, test_case *c, plait_plan *plan) {
    static const int64_t sizes[][2] = {{5, 19}, {1, 2}, {0, 3}};
    for (int32_t i = 0; i < PLAIT_COUNT_OF(sizes); i++) {
        memcpy(c->symbols, sizes[i], sizeof c->symbols);
        compare(j, c, plan);
    }
    plait_plan_destroy(plan);
    plait_arena_destroy(c->arena);
}

static void random_graphs_give_the_interpreters_result(void **state) {
    job *j = *state;
    for (long seed = j->first_seed; seed < j->first_seed + j->seed_count; seed++) {
        test_case c = test_case_start(plait_arena_create(), (uint64_t)seed * 0x9e3779b97f4a7c15U);
        c.rank_count = j->world.size;
        take_turns(j, true);
        plait_plan *plan = plan_random_graph(&c, seed);
        take_turns(j, false);
        compare_at_sizes(j, &c, plan);
    }
}

/* Its sums are inexact, and so would show any change in their order. */
static void a_transformer_gives_the_same_bits_on_every_run(void **state) {
    job *j = *state;
    test_case c = test_case_start(plait_arena_create(), 1);
    c.rank_count = j->world.size;
    c.tolerance = 1e-5;
    c.scale = 0.125;
    c.mesh = c.rank_count == 8 ? (plait_mesh){2, {1, 2, 2}, 3}
                               : (plait_mesh){1, {1, 1, c.rank_count}, 1};
    test_output(&c, transformer_block(&c, INPUT(&c, S0, S1, WIDTH)));
    take_turns(j, true);
    plait_plan *plan = test_plan(&c);
    take_turns(j, false);
    compare_at_sizes(j, &c, plan);
}

int main(int argc, char **argv) {
    job j = {.seed_count = 7};
    plait_error error;
    /* A rank that fails must end the job, and not leave the others waiting. */
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    if (plait_world_join(&j.world, false, &error) != PLAIT_OK ||
        plait_executor_create(&(plait_placement_request){.threads = 1}, false, &j.executor,
                              &error) != PLAIT_OK)
        return 1;
    j.first_seed = argc == 3 ? strtol(argv[1], NULL, 10) : 100L * j.world.size;
    j.seed_count = argc == 3 ? strtol(argv[2], NULL, 10) : j.seed_count;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(random_graphs_give_the_interpreters_result, &j),
        cmocka_unit_test_prestate(a_transformer_gives_the_same_bits_on_every_run, &j),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    plait_executor_destroy(j.executor);
    return plait_world_leave(&j.world, &error) != PLAIT_OK || failed;
}
