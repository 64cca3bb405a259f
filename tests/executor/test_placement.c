/* Dealing cores on synthetic topologies, and reading quotas from made-up control groups. */
#include "tests/support.h"

#include <string.h>

#include "executor/deal.h"
#include "executor/quota.h"
#include "graph/base/file.h"
#include "graph/base/text.h"

#define TWO_SOCKETS "pack:2 [numa] core:4 pu:1"
#define FOUR_SOCKETS "pack:4 [numa] core:2 pu:1"
#define SUB_NUMA "pack:1 group:2 [numa] core:3 pu:1"
/* CPUs 0 and 1 are one core, and so on. */
#define SMT "pack:1 l2:2(size=2097152) l1d:2(size=49152) core:1 pu:2"

typedef struct scene {
    const char *topology;
    const char *mask; /* as a list; NULL for all */
    int32_t quota_cpus;
    int32_t current_cpu;
    int64_t quota_bytes;
    plait_placement_request request;
} scene;

static plait_placement deal(test_fixture *fixture, const scene *given) {
    hwloc_topology_t topology;
    assert_int_equal(hwloc_topology_init(&topology), 0);
    assert_int_equal(hwloc_topology_set_synthetic(topology, given->topology), 0);
    assert_int_equal(hwloc_topology_load(topology), 0);
    hwloc_cpuset_t mask = hwloc_bitmap_alloc();
    assert_int_equal(hwloc_bitmap_list_sscanf(mask, given->mask ? given->mask : "0-"), 0);
    plait_host host = {topology, mask, given->quota_cpus ? given->quota_cpus : INT32_MAX,
                       given->current_cpu, given->quota_bytes ? given->quota_bytes : INT64_MAX};
    plait_placement placement = plait_host_deal(fixture->arena, &host, &given->request);
    hwloc_bitmap_free(mask);
    hwloc_topology_destroy(topology);
    return placement;
}

/* Each rank's CPUs, with a star if it is oversubscribed: "0,1 2* 2*". */
static const char *deal_all(test_fixture *fixture, scene given) {
    plait_text text = {.arena = fixture->arena};
    do {
        plait_placement placement = deal(fixture, &given);
        for (int32_t i = 0; i < placement.threads; i++)
            plait_text_printf(&text, "%s%d", i ? "," : " ", placement.cpus[i]);
        plait_text_printf(&text, "%s", placement.oversubscribed ? "*" : "");
    } while (++given.request.local_rank < given.request.local_ranks);
    return plait_text_string(&text) + 1;
}

#define assert_deal(expected, ...)                                                                 \
    assert_string_equal(deal_all(*state, (scene){__VA_ARGS__}), expected)

static void a_thread_goes_on_each_physical_core_inside_the_mask(void **state) {
    assert_deal("0,1,2,3,4,5,6,7", .topology = TWO_SOCKETS);
    assert_deal("0,2,4,6", .topology = SMT, .current_cpu = 5);
    assert_deal("1,2,7", .topology = SMT, .mask = "1-3,7");
    assert_deal("0,1,2", .topology = "pu:3");
}

static void ranks_get_whole_nodes_or_parts_of_one(void **state) {
    assert_deal("0,1,2,3 4,5,6,7", .topology = TWO_SOCKETS, .request.local_ranks = 2);
    assert_deal("0,1 2,3 4,5,6,7", .topology = TWO_SOCKETS, .request.local_ranks = 3);
    assert_deal("0,1,2,3 4,5,6,7", .topology = FOUR_SOCKETS, .request.local_ranks = 2);
    assert_deal("0,1 2,3 4,5,6,7", .topology = FOUR_SOCKETS, .request.local_ranks = 3);
    assert_deal("0 1,2 3 4,5", .topology = SUB_NUMA, .request.local_ranks = 4);
    assert_deal("3 4,5 6,7", .topology = TWO_SOCKETS, .mask = "3-7", .request.local_ranks = 3);
    assert_int_equal(deal(*state, &(scene){.topology = FOUR_SOCKETS, .mask = "1-4"}).numa_nodes, 3);
}

static void more_ranks_than_cores_share_them_evenly(void **state) {
    assert_deal("0* 0* 1*", .topology = "core:2 pu:1", .request.local_ranks = 3);
    assert_deal("0* 0* 4* 4*", .topology = TWO_SOCKETS, .mask = "0,4", .request.local_ranks = 4);
}

static void only_ranks_with_the_same_mask_divide_it(void **state) {
    const uint64_t fingerprints[] = {7, 9, 7, 9};
    assert_deal("4,5 4,5 6,7 6,7", .topology = TWO_SOCKETS, .mask = "4-7",
                .request = {.local_ranks = 4, .fingerprints = fingerprints});
}

static void a_quota_limits_the_threads_of_all_ranks_together(void **state) {
    assert_deal("0,1 4,5", .topology = TWO_SOCKETS, .quota_cpus = 4, .request.local_ranks = 2);
    assert_deal("0* 4*", .topology = TWO_SOCKETS, .quota_cpus = 1, .request.local_ranks = 2);
    assert_deal("0,1,2*", .topology = TWO_SOCKETS, .quota_cpus = 2, .request.threads = 3);
}

static void a_small_pool_starts_where_its_caller_is(void **state) {
    assert_deal("6,7,0", .topology = TWO_SOCKETS, .current_cpu = 6, .quota_cpus = 3);
    assert_deal("4", .topology = SMT, .current_cpu = 5, .request.threads = 1);
}

static void further_threads_take_siblings_and_then_share(void **state) {
    assert_deal("0,2,4,6,1,3", .topology = SMT, .request.threads = 6);
    assert_deal("0,2,1,0,2*", .topology = SMT, .mask = "0-2", .request.threads = 5);
}

static void a_cpu_has_the_seat_of_its_core(void **state) {
    plait_placement few = deal(*state, &(scene){.topology = SMT, .request.threads = 2});
    assert_int_equal(few.cpu_limit, 8);
    assert_memory_equal(few.seats, ((int32_t[]){0, 0, 1, 1, -1, -1, -1, -1}), 8 * sizeof(int32_t));
    plait_placement many = deal(*state, &(scene){.topology = SMT, .request.threads = 5});
    assert_memory_equal(many.seats, ((int32_t[]){0, 4, 1, 1, 2, 2, 3, 3}), 8 * sizeof(int32_t));
}

static void cache_sizes_are_those_of_one_core(void **state) {
    plait_cpu cpu = deal(*state, &(scene){.topology = SMT}).cpu;
    assert_int_equal(cpu.l1_bytes, 49152);
    assert_int_equal(cpu.l2_bytes, 1048576);
    assert_int_equal(deal(*state, &(scene){.topology = TWO_SOCKETS}).cpu.l2_bytes, 0);
}

static void ranks_share_the_memory_of_their_host(void **state) {
    scene given = {.topology = "pack:2 [numa(memory=6000000)] core:2 pu:1",
                   .request.local_ranks = 3};
    assert_int_equal(deal(*state, &given).memory_bytes, 4000000);
    given.quota_bytes = 3000000;
    assert_int_equal(deal(*state, &given).memory_bytes, 1000000);
}

static void put(test_fixture *fixture, const char *folder, const char *name, const char *text) {
    const char *path = test_path(fixture, folder);
    assert_ok(plait_folder_make(path, 0700, &fixture->error), &fixture->error);
    assert_ok(plait_file_write(plait_arena_printf(fixture->arena, "%s/%s", path, name),
                               &(plait_span){text, strlen(text)}, 1, &fixture->error),
              &fixture->error);
}

static void the_tightest_ancestor_sets_the_quota(void **state) {
    test_fixture *fixture = *state;
    assert_int_equal(plait_quota_read(fixture->arena, fixture->folder).cpus, INT32_MAX);
    put(fixture, "proc/self", "cgroup", "0::/a/b\n");
    put(fixture, "sys/fs/cgroup/a/b", "cpu.max", "max 100000\n");
    assert_int_equal(plait_quota_read(fixture->arena, fixture->folder).cpus, INT32_MAX);
    put(fixture, "sys/fs/cgroup/a", "cpu.max", "350000 100000\n");
    assert_int_equal(plait_quota_read(fixture->arena, fixture->folder).cpus, 3);
    put(fixture, "sys/fs/cgroup", "cpu.max", "50000 100000\n");
    assert_int_equal(plait_quota_read(fixture->arena, fixture->folder).cpus, 1);
    put(fixture, "sys/fs/cgroup/a/b", "memory.max", "max\n");
    put(fixture, "sys/fs/cgroup/a", "memory.max", "4096\n");
    assert_int_equal(plait_quota_read(fixture->arena, fixture->folder).memory_bytes, 4096);
}

static void a_container_on_version_1_has_its_quota_at_the_mount(void **state) {
    test_fixture *fixture = *state;
    put(fixture, "proc/self", "cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/1f\n0::/\n");
    put(fixture, "sys/fs/cgroup/cpu", "cpu.cfs_period_us", "100000\n");
    put(fixture, "sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "-1\n");
    assert_int_equal(plait_quota_read(fixture->arena, fixture->folder).cpus, INT32_MAX);
    put(fixture, "sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "200000\n");
    assert_int_equal(plait_quota_read(fixture->arena, fixture->folder).cpus, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_WITH_FIXTURE(a_thread_goes_on_each_physical_core_inside_the_mask),
        TEST_WITH_FIXTURE(ranks_get_whole_nodes_or_parts_of_one),
        TEST_WITH_FIXTURE(more_ranks_than_cores_share_them_evenly),
        TEST_WITH_FIXTURE(only_ranks_with_the_same_mask_divide_it),
        TEST_WITH_FIXTURE(a_quota_limits_the_threads_of_all_ranks_together),
        TEST_WITH_FIXTURE(a_small_pool_starts_where_its_caller_is),
        TEST_WITH_FIXTURE(further_threads_take_siblings_and_then_share),
        TEST_WITH_FIXTURE(a_cpu_has_the_seat_of_its_core),
        TEST_WITH_FIXTURE(cache_sizes_are_those_of_one_core),
        TEST_WITH_FIXTURE(ranks_share_the_memory_of_their_host),
        TEST_WITH_FIXTURE(the_tightest_ancestor_sets_the_quota),
        TEST_WITH_FIXTURE(a_container_on_version_1_has_its_quota_at_the_mount),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
