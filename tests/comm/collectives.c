/* Runs on every rank of an MPI job. With the argument `huge`, it moves over 2 GiB at a time, and
 * needs 7 GiB for each of two ranks. */
#include "comm/world.h"
#include "graph/base/dtype.h"
#include "graph/base/half.h"
#include "tests/support.h"

#include <stdlib.h>
#include <string.h>

/* Long enough to fill the vectors of MPI's folds, and to leave a tail. */
enum { COUNT = 259, MAX_RANKS = 4 };

static void move(plait_world *world, plait_transfer transfer, void *first, void *second) {
    plait_error error;
    transfer.buffers = (void *[]){first, second};
    assert_ok(plait_world_transfer(world, &transfer, &error), &error);
}

static void transfer(plait_world *world, plait_step_kind kind, plait_group group,
                     const int64_t *counts, void *first, void *second) {
    move(world, (plait_transfer){kind, group, NULL, counts, PLAIT_I32, PLAIT_FN_ADD}, first,
         second);
}

/* A step of this size goes through shared memory, and must give what MPI gives. */
static void reduce(plait_world *world, void *input, void *output, plait_dtype dtype,
                   plait_function function) {
    plait_error error;
    int64_t sent = world->bytes_sent, other[COUNT];
    move(world,
         (plait_transfer){PLAIT_STEP_ALL_REDUCE, {0}, NULL, (int64_t[]){COUNT}, dtype, function},
         input, other);
    world->bytes_sent = sent;
    assert_ok(plait_world_all_reduce(world, input, output, COUNT, dtype, function, &error), &error);
    assert_memory_equal(output, other, COUNT * plait_dtypes[dtype].bytes);
}

static void sums_and_products_take_every_rank(void **state) {
    plait_world *world = *state;
    float reals[COUNT];
    float sums[COUNT];
    int64_t integers[COUNT];
    int64_t products[COUNT];
    for (int i = 0; i < COUNT; i++) {
        reals[i] = (float)(i + world->rank);
        integers[i] = i + world->rank;
    }
    int64_t sent = world->bytes_sent;
    reduce(world, reals, sums, PLAIT_F32, PLAIT_FN_ADD);
    assert_int_equal(world->bytes_sent - sent, world->size > 1 ? sizeof reals : 0);
    reduce(world, integers, products, PLAIT_I64, PLAIT_FN_MUL);
    for (int i = 0; i < COUNT; i++) {
        int64_t sum = 0;
        int64_t product = 1;
        for (int rank = 0; rank < world->size; rank++) {
            sum += i + rank;
            product *= i + rank;
        }
        assert_true(sums[i] == (float)sum);
        assert_int_equal(products[i], product);
    }
}

static void max_and_min_pass_on_a_nan_from_any_rank(void **state) {
    plait_world *world = *state;
    float singles[COUNT];
    float most[COUNT];
    double doubles[COUNT];
    double least[COUNT];
    for (int i = 0; i < COUNT; i++)
        doubles[i] = singles[i] = i % 5 == world->rank ? NAN : (float)(i - world->rank);
    reduce(world, singles, most, PLAIT_F32, PLAIT_FN_MAX);
    reduce(world, doubles, least, PLAIT_F64, PLAIT_FN_MIN);
    for (int i = 0; i < COUNT; i++)
        if (i % 5 < world->size)
            assert_true(isnan(most[i]) && isnan(least[i]));
        else
            assert_true(most[i] == (float)i && least[i] == i - world->size + 1);
}

static void narrow_integers_wrap_around(void **state) {
    plait_world *world = *state;
    uint8_t bytes[COUNT];
    uint8_t byte_sums[COUNT];
    int16_t shorts[COUNT];
    int16_t short_sums[COUNT];
    for (int i = 0; i < COUNT; i++) {
        bytes[i] = (uint8_t)i;
        shorts[i] = (int16_t)(INT16_MAX - i);
    }
    reduce(world, bytes, byte_sums, PLAIT_U8, PLAIT_FN_ADD);
    reduce(world, shorts, short_sums, PLAIT_I16, PLAIT_FN_ADD);
    for (int i = 0; i < COUNT; i++) {
        assert_int_equal(byte_sums[i], (uint8_t)(i * world->size));
        assert_int_equal(short_sums[i], (int16_t)(shorts[i] * world->size));
    }
}

/* Rank 0 has the power of two from which steps are 2 apart, and every other rank has 1. */
static void halves_are_rounded_once(void **state) {
    plait_world *world = *state;
    const struct {
        plait_dtype dtype;
        uint16_t large, one;
    } types[] = {{PLAIT_BF16, 0x4380, 0x3f80}, {PLAIT_F16, 0x6800, 0x3c00}};
    const int steps[MAX_RANKS] = {0, 0, 1, 2};
    for (int t = 0; t < PLAIT_COUNT_OF(types); t++) {
        uint16_t halves[COUNT];
        uint16_t sums[COUNT];
        for (int i = 0; i < COUNT; i++)
            halves[i] = world->rank == 0 ? types[t].large : types[t].one;
        reduce(world, halves, sums, types[t].dtype, PLAIT_FN_ADD);
        for (int i = 0; i < COUNT; i++)
            assert_int_equal(sums[i], types[t].large + steps[world->size - 1]);
    }
}

static void every_half_survives_widening(void **state) {
    (void)state;
    for (plait_dtype dtype = PLAIT_F16; dtype <= PLAIT_BF16; dtype++)
        for (int bits = 0; bits <= UINT16_MAX; bits++) {
            float value = plait_half_widen(dtype, (uint16_t)bits);
            assert_true(isnan(value) || plait_half_narrow(dtype, value) == bits);
        }
    assert_int_equal(plait_half_narrow(PLAIT_F16, 65519.0F), 0x7bff);
    assert_int_equal(plait_half_narrow(PLAIT_F16, -65520.0F), 0xfc00);
}

static void gather_joins_uneven_and_empty_shards(void **state) {
    plait_world *world = *state;
    const int64_t counts[MAX_RANKS] = {37, 0, 5, 90};
    int32_t mine[COUNT];
    int32_t all[COUNT] = {0};
    for (int i = 0; i < COUNT; i++)
        mine[i] = 1000 * world->rank + i + 1;
    plait_error error;
    assert_ok(plait_world_all_gather(world, mine, all, counts, PLAIT_I32, &error), &error);
    int at = 0;
    for (int rank = 0; rank < world->size; rank++)
        for (int i = 0; i < counts[rank]; i++)
            assert_int_equal(all[at++], 1000 * rank + i + 1);
    assert_int_equal(all[at], 0);
}

static void nothing_at_all_needs_no_memory(void **state) {
    const int64_t counts[MAX_RANKS] = {0};
    plait_error error;
    assert_ok(plait_world_all_gather(*state, NULL, NULL, counts, PLAIT_F32, &error), &error);
    assert_ok(plait_world_all_reduce(*state, NULL, NULL, 0, PLAIT_F32, PLAIT_FN_ADD, &error),
              &error);
}

/* Small ones go through shared memory, and large ones through MPI. */
static void even_and_odd_ranks_have_collectives_of_their_own(void **state) {
    enum { LARGE = 20000 };
    static int32_t mine[LARGE], sums[LARGE], all[LARGE + 3];
    plait_world *world = *state;
    plait_group group = {world->rank % 2, 2, (world->size + 1 - world->rank % 2) / 2};
    for (int32_t turn = 0; turn < 20; turn++) {
        const int64_t counts[] = {turn % 5 ? 40 : LARGE, 3};
        for (int i = 0; i < counts[0]; i++)
            mine[i] = turn + world->rank;
        transfer(world, PLAIT_STEP_ALL_REDUCE, group, counts, mine, sums);
        transfer(world, PLAIT_STEP_ALL_GATHER, group, counts, mine, all);
        int32_t first = turn + group.first;
        assert_int_equal(sums[counts[0] - 1], group.count == 1 ? first : 2 * first + 2);
        for (int i = 0; i < counts[0] + 3 * (group.count - 1); i++)
            assert_int_equal(all[i], first + (i < counts[0] ? 0 : 2));
    }
}

static void sends_round_a_ring_arrive_in_order(void **state) {
    plait_world *world = *state;
    plait_group next = {.first = (world->rank + 1) % world->size};
    plait_group last = {.first = (world->rank + world->size - 1) % world->size};
    const int64_t counts[] = {COUNT, 0, 7};
    int32_t sent[3][COUNT], received[3][COUNT] = {0};
    for (int m = 0; m < 3; m++) {
        for (int i = 0; i < COUNT; i++)
            sent[m][i] = 10000 * world->rank + 1000 * m + i;
        transfer(world, PLAIT_STEP_SEND, next, &counts[m], sent[m], NULL);
        transfer(world, PLAIT_STEP_RECEIVE, last, &counts[m], received[m], NULL);
    }
    plait_error error;
    assert_ok(plait_world_advance(world, &error), &error);
    for (int m = 2; m >= 0; m--) {
        transfer(world, PLAIT_STEP_AWAIT, last, &counts[m], received[m], NULL);
        for (int i = 0; i < COUNT; i++)
            assert_int_equal(received[m][i], i < counts[m] ? 10000 * last.first + 1000 * m + i : 0);
        transfer(world, PLAIT_STEP_AWAIT, next, &counts[m], sent[m], NULL);
    }
}

static void an_error_of_mpi_comes_back_as_a_status(void **state) {
    plait_world *world = *state;
    char byte = 0;
    plait_error error;
    assert_fails(plait_world_broadcast(world, &byte, 1, world->size, &error), &error, PLAIT_SYSTEM,
                 "MPI_Bcast");
}

static void counts_past_an_int_arrive_whole(void **state) {
    plait_world *world = *state;
    assert_int_equal(world->size, 2);
    const int64_t count = (INT64_C(1) << 31) + 4099, counts[] = {count, count};
    uint8_t *mine = malloc((size_t)count), *all = malloc(2 * (size_t)count);
    for (int64_t i = 0; i < count; i++)
        mine[i] = (uint8_t)(i % 101 + world->rank);
    plait_transfer asked = {.counts = counts, .dtype = PLAIT_U8, .function = PLAIT_FN_ADD};
    int64_t wrong = 0;

    asked.kind = PLAIT_STEP_ALL_REDUCE;
    move(world, asked, mine, all);
    for (int64_t i = 0; i < count; i++)
        wrong += all[i] != i % 101 * 2 + 1;

    asked.kind = PLAIT_STEP_ALL_GATHER;
    move(world, asked, mine, all);
    for (int64_t i = 0; i < count; i++)
        wrong += all[i] != i % 101 || all[count + i] != i % 101 + 1;

    asked.kind = world->rank ? PLAIT_STEP_SEND : PLAIT_STEP_RECEIVE;
    asked.group.first = 1 - world->rank;
    move(world, asked, mine, NULL);
    asked.kind = PLAIT_STEP_AWAIT;
    move(world, asked, mine, NULL);
    wrong += memcmp(mine, all + count, (size_t)count) != 0;
    free(mine);
    free(all);
    assert_int_equal(wrong, 0);
}

int main(int argc, char **argv) {
    plait_world world;
    plait_error error;
    if (plait_world_join(&world, true, &error) != PLAIT_OK || world.size > MAX_RANKS)
        return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(sums_and_products_take_every_rank, &world),
        cmocka_unit_test_prestate(max_and_min_pass_on_a_nan_from_any_rank, &world),
        cmocka_unit_test_prestate(narrow_integers_wrap_around, &world),
        cmocka_unit_test_prestate(halves_are_rounded_once, &world),
        cmocka_unit_test_prestate(every_half_survives_widening, &world),
        cmocka_unit_test_prestate(gather_joins_uneven_and_empty_shards, &world),
        cmocka_unit_test_prestate(nothing_at_all_needs_no_memory, &world),
        cmocka_unit_test_prestate(even_and_odd_ranks_have_collectives_of_their_own, &world),
        cmocka_unit_test_prestate(sends_round_a_ring_arrive_in_order, &world),
        cmocka_unit_test_prestate(an_error_of_mpi_comes_back_as_a_status, &world),
    };
    const struct CMUnitTest huge[] = {
        cmocka_unit_test_prestate(counts_past_an_int_arrive_whole, &world)};
    int failed = cmocka_run_group_tests_name("whole", tests, NULL, NULL);
    if (argc == 2 && strcmp(argv[1], "huge") == 0)
        failed += cmocka_run_group_tests(huge, NULL, NULL);
    world.chunk_bytes = 100;
    failed += cmocka_run_group_tests_name("in chunks", tests, NULL, NULL);
    return plait_world_leave(&world, &error) != PLAIT_OK || failed;
}
