#include "launch/job/hosts.h"
#include "tests/support.h"

static void every_host_gets_a_count(void **state) {
    test_fixture *f = *state;
    const struct {
        const char *hosts;
        int32_t each, ranks, total;
        const char *dealt;
    } cases[] = {
        {"a,b", 1, 0, 2, "a:1,b:1"},       {"a,b:3", 2, 0, 5, "a:2,b:3"},
        {"a,b,c", 1, 7, 7, "a:3,b:2,c:2"}, {"a,b:4,c", 1, 5, 5, "a:1,b:4"},
        {"a:2,b:2", 1, 3, 3, "a:2,b:2"},
    };
    for (int i = 0; i < PLAIT_COUNT_OF(cases); i++) {
        int32_t ranks = cases[i].ranks;
        const char *dealt;
        assert_ok(
            plait_hosts_deal(f->arena, cases[i].hosts, cases[i].each, &ranks, &dealt, &f->error),
            &f->error);
        assert_int_equal(ranks, cases[i].total);
        assert_string_equal(dealt, cases[i].dealt);
    }
}

static void a_bad_list_is_refused(void **state) {
    test_fixture *f = *state;
    const char *const lists[] = {"a,", ":2", "a:", "a:0", "a:-1", "a:2:2", "a:99999999999", "a:2"};
    for (int i = 0; i < PLAIT_COUNT_OF(lists); i++) {
        const char *dealt;
        assert_fails(plait_hosts_deal(f->arena, lists[i], 1, &(int32_t){3}, &dealt, &f->error),
                     &f->error, PLAIT_INVALID, lists[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST_WITH_FIXTURE(every_host_gets_a_count),
                                       TEST_WITH_FIXTURE(a_bad_list_is_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
