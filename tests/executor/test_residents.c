/* When residents are made, shared and freed. */
#include "tests/executor/maker.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "executor/pages.h"

enum { PORTS = 3, RESIDENT_BYTES = WEIGHT_LENGTH * sizeof(int64_t) };

/* The weights of one instance of a model. */
typedef struct instance {
    void *weights[PORTS];
    plait_weight_stamp stamps[PORTS];
} instance;

static void set_weight(instance *model, int32_t port, int64_t value) {
    for (int i = 0; i < WEIGHT_LENGTH; i++)
        ((int64_t *)model->weights[port])[i] = value;
    model->stamps[port].epoch++;
}

/* Its weights are filled with `first`, `first` + 1 and `first` + 2, which are their identities too.
 */
static instance make_instance(test_fixture *fixture, int64_t first) {
    instance model = {0};
    for (int32_t port = 0; port < PORTS; port++) {
        model.weights[port] = PLAIT_NEW(fixture->arena, int64_t, WEIGHT_LENGTH);
        model.stamps[port].identity = (uint64_t)(first + port);
        set_weight(&model, port, first + port);
    }
    return model;
}

/* output = 2 * weight 0 + (weight 1 + weight 2), from two residents. */
static maker make_model(test_fixture *fixture) {
    maker make = maker_start(fixture);
    /* Recipes must run without sizes, although this formula would divide by a size of zero. */
    add_formula(&make, PLAIT_FORMULA_DIV, make.bytes, make.length);
    int32_t doubled = add_recipe(&make, 1, KERNEL_DOUBLE, (int32_t[]){0}, 1);
    int32_t summed = add_recipe(&make, 2, KERNEL_ADD, (int32_t[]){1, 2}, 2);
    int32_t out = add_buffer(&make, PLAIT_PLACE_OUTPUT, 0, make.bytes);
    ADD_STEP(&make, KERNEL_ADD, MUCH_WORK, doubled, summed, out);
    return make;
}

/* With `supply`, what is stale is made first. Recipe r reads the weights from number r on. */
static void assert_gives(plait_executable *executable, const instance *model, bool supply,
                         int64_t expected) {
    plait_error error;
    int32_t stale[2];
    int32_t count = supply ? plait_executable_find_stale(executable, model->stamps, stale) : 0;
    for (int32_t i = 0; i < count; i++)
        assert_ok(plait_executable_make_resident(executable, stale[i], model->stamps,
                                                 &model->weights[stale[i]], NULL, &error),
                  &error);
    int64_t out[WEIGHT_LENGTH];
    plait_run run = {
        .symbols = (int64_t[]){WEIGHT_LENGTH}, .outputs = (void *[]){out}, .stamps = model->stamps};
    assert_ok(plait_executable_run(executable, &run, &error), &error);
    for (int i = 0; i < WEIGHT_LENGTH; i++)
        assert_int_equal(out[i], expected);
}

static void assert_counts(plait_executor *executor, int64_t made, int64_t held) {
    plait_executor_counters counters = plait_executor_count(executor);
    assert_int_equal(counters.residents_made, made);
    assert_int_equal(counters.resident_bytes, held * RESIDENT_BYTES);
}

static void a_new_epoch_remakes_only_what_used_that_weight(void **state) {
    plait_executor *executor = create_executor(2);
    maker make = make_model(*state);
    plait_executable *executable = load_program(executor, &make);
    instance model = make_instance(*state, 10);
    assert_gives(executable, &model, true, 43);
    assert_gives(executable, &model, true, 43);
    assert_counts(executor, 2, 2);
    set_weight(&model, 2, 100);
    assert_gives(executable, &model, true, 131);
    assert_counts(executor, 3, 2);
    plait_executable_destroy(executable);
    plait_executor_destroy(executor);
}

static void instances_take_turns_until_a_weight_is_forgotten(void **state) {
    plait_executor *executor = create_executor(2);
    maker make = make_model(*state);
    plait_executable *executable = load_program(executor, &make);
    instance first = make_instance(*state, 10), second = make_instance(*state, 20);
    for (int turn = 0; turn < 3; turn++) {
        assert_gives(executable, &first, true, 43);
        assert_gives(executable, &second, true, 83);
    }
    assert_counts(executor, 4, 4);
    plait_executor_forget(executor, 22);
    assert_counts(executor, 4, 3);
    assert_gives(executable, &second, true, 83);
    assert_counts(executor, 5, 4);
    plait_executable_destroy(executable);
    assert_counts(executor, 5, 0);
    plait_executor_destroy(executor);
}

static void programs_share_a_resident_and_see_it_change(void **state) {
    plait_executor *executor = create_executor(2);
    maker make = make_model(*state), other = make_model(*state);
    other.program->recipes[1].key.high = 1;
    plait_executable *first = load_program(executor, &make),
                     *second = load_program(executor, &other);
    instance model = make_instance(*state, 10), before = model;
    assert_gives(first, &model, true, 43);
    assert_gives(second, &model, true, 43);
    assert_counts(executor, 3, 3);

    set_weight(&model, 0, 0);
    assert_gives(second, &model, true, 23);
    int32_t stale[2];
    assert_int_equal(plait_executable_find_stale(first, before.stamps, stale), 1);
    assert_gives(first, &model, false, 23);

    plait_executable_destroy(first);
    assert_counts(executor, 4, 2);
    assert_gives(second, &model, false, 23);
    plait_executable_destroy(second);
    plait_executor_destroy(executor);
}

static void a_rank_makes_the_stale_ones_from_pieces(void **state) {
    plait_error error;
    plait_executor *executor = create_executor(2);
    maker make = make_model(*state);
    plait_executable *executable = load_program(executor, &make);
    instance model = make_instance(*state, 10);
    int32_t stale[2];
    for (int32_t recipe = 0; recipe < 2; recipe++) {
        assert_int_equal(plait_executable_find_stale(executable, model.stamps, stale), 2 - recipe);
        assert_int_equal(stale[0], recipe);
        assert_ok(plait_executable_make_resident(executable, recipe, model.stamps,
                                                 &model.weights[recipe], NULL, &error),
                  &error);
    }
    assert_int_equal(plait_executable_find_stale(executable, model.stamps, stale), 0);
    memset(model.weights[0], 0, RESIDENT_BYTES);
    assert_gives(executable, &model, false, 43);
    plait_executable_destroy(executable);
    plait_executor_destroy(executor);
}

static void a_run_without_its_residents_is_refused_but_enters_collectives(void **state) {
    plait_error error;
    plait_executor *executor = create_executor(2);
    maker make = make_model(*state);
    add_collective(&make, PLAIT_STEP_ALL_REDUCE, 0, 2, &make.length, 1);
    plait_executable *executable = load_program(executor, &make);
    instance model = make_instance(*state, 10);
    fake_job job = {0};
    plait_collectives collectives = fake_collectives(&job);
    plait_run run = {.symbols = (int64_t[]){WEIGHT_LENGTH},
                     .outputs = (void *[]){PLAIT_NEW(make.arena, int64_t, WEIGHT_LENGTH)},
                     .stamps = model.stamps,
                     .collectives = &collectives};
    assert_fails(plait_executable_run(executable, &run, &error), &error, PLAIT_RANK, "refused");
    assert_int_equal(job.entered, 1);
    assert_int_equal(plait_executor_count(executor).kernels_run, 0);
    plait_executable_destroy(executable);
    plait_executor_destroy(executor);
}

static void heap_blocks_are_apart_and_go_back_one_by_one(void **state) {
    (void)state;
    const size_t sizes[] = {0, 1, 4097, 600000, 600001, 70 << 20, 3 << 20};
    char *blocks[PLAIT_COUNT_OF(sizes)];
    plait_heap heap = {0};
    for (int32_t i = 0; i < PLAIT_COUNT_OF(sizes); i++) {
        blocks[i] = plait_heap_alloc(&heap, sizes[i]);
        assert_int_equal((uintptr_t)blocks[i] % PLAIT_BUFFER_ALIGNMENT, 0);
        memset(blocks[i], i, sizes[i]);
    }
    for (int32_t i = 0; i < PLAIT_COUNT_OF(sizes); i++) {
        assert_true(!sizes[i] || (blocks[i][0] == i && blocks[i][sizes[i] - 1] == i));
        plait_heap_free(blocks[i], sizes[i]);
        /* This fails on pages that are not mapped. */
        if (sizes[i] >= 600000)
            assert_int_equal(msync(blocks[i], 1, MS_ASYNC), -1);
    }
    plait_heap_trim(&heap);
}

/* Whether the system was asked to put the mapping that holds this address on huge pages. */
static bool wants_huge_pages(const void *address) {
    FILE *file = fopen("/proc/self/smaps", "r");
    assert_non_null(file);
    char line[PATH_MAX * 2];
    bool holds = false, wants = false;
    while (fgets(line, sizeof line, file)) {
        char *rest;
        uintptr_t start = strtoul(line, &rest, 16);
        if (*rest == '-')
            holds = start <= (uintptr_t)address && (uintptr_t)address < strtoul(rest + 1, NULL, 16);
        else if (holds && strstr(line, "VmFlags:"))
            wants = strstr(line, " hg");
    }
    (void)fclose(file);
    return wants;
}

static void weights_and_arenas_ask_for_huge_pages(void **state) {
    (void)state;
    if (access("/sys/kernel/mm/transparent_hugepage", F_OK) != 0)
        skip();
    enum { BYTES = 600 << 10 };
    plait_heap heap = {0};
    size_t arena_bytes = (size_t)plait_pages_round(BYTES);
    void *weight = plait_heap_alloc(&heap, BYTES), *arena = plait_pages_map(arena_bytes);
    assert_true(wants_huge_pages(weight) && wants_huge_pages(arena));
    assert_int_equal((uintptr_t)arena % (2 << 20), 0);
    plait_heap_free(weight, BYTES);
    plait_heap_trim(&heap);
    plait_pages_unmap(arena, arena_bytes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(weights_and_arenas_ask_for_huge_pages),
        TEST_WITH_FIXTURE(a_new_epoch_remakes_only_what_used_that_weight),
        TEST_WITH_FIXTURE(instances_take_turns_until_a_weight_is_forgotten),
        TEST_WITH_FIXTURE(programs_share_a_resident_and_see_it_change),
        TEST_WITH_FIXTURE(a_rank_makes_the_stale_ones_from_pieces),
        TEST_WITH_FIXTURE(a_run_without_its_residents_is_refused_but_enters_collectives),
        cmocka_unit_test(heap_blocks_are_apart_and_go_back_one_by_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
