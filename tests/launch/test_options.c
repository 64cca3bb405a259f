#include "tests/support.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launch/options.h"

static plait_options defaults(test_fixture *fixture) {
    plait_options options;
    assert_ok(plait_options_init(&options, fixture->arena, &fixture->error), &fixture->error);
    return options;
}

static const char *value_of(const plait_options *options, const char *key) {
    const char *value = NULL;
    plait_error error;
    assert_ok(plait_options_get(options, key, &value, &error), &error);
    return value;
}

static void the_cache_is_in_the_xdg_folder_or_else_at_home(void **state) {
    clearenv();
    setenv("HOME", "/home/u", 1);
    setenv("XDG_CACHE_HOME", "not/absolute", 1);
    plait_options options = defaults(*state);
    assert_string_equal(options.cache_dir, "/home/u/.cache/plait");
    assert_true(options.ranks == PLAIT_RANKS_UNSET && !options.strict && !options.hosts);
    assert_string_equal(options.compiler, "cc");
    assert_string_equal(value_of(&options, "mpirun"), "mpirun");
    setenv("XDG_CACHE_HOME", "/var/u", 1);
    assert_string_equal(defaults(*state).cache_dir, "/var/u/plait");
}

static void values_are_understood(void **state) {
    const char *const cases[][3] = {
        {"ranks", "4", "4"},
        {"ranks", "auto", "auto"},
        {"hosts", "a:2,node-1.example:2", "a:2,node-1.example:2"},
        {"threads", "3", "3"},
        {"threads", "auto", ""},
        {"strategy", "tensor", "tensor"},
        {"memory_limit", "4G", "4294967296"},
        {"memory_limit", "1.5 kiB", "1536"},
        {"memory_limit", "512MB", "536870912"},
        {"memory_limit", "1000", "1000"},
        {"memory_limit", "4000000000.0", "4000000000"},
        {"strict", "True", "1"},
        {"strict", "off", "0"},
        {"cache_dir", "~/kernels", "/home/u/kernels"},
        {"cache_dir", "kernels", "/usr/kernels"},
        {"compiler", "/opt/my tools/cc", "/opt/my tools/cc"},
    };
    clearenv();
    setenv("HOME", "/home/u", 1);
    assert_int_equal(chdir("/usr"), 0);
    plait_options options = defaults(*state);
    plait_error error;
    for (int32_t i = 0; i < PLAIT_COUNT_OF(cases); i++) {
        assert_ok(plait_options_set(&options, cases[i][0], cases[i][1], &error), &error);
        assert_string_equal(value_of(&options, cases[i][0]), cases[i][2]);
    }
}

static void a_bad_value_is_named_and_changes_nothing(void **state) {
    const char *const cases[][2] = {
        {"ranks", "0"},          {"ranks", "-1"},         {"ranks", "2.5"},
        {"ranks", "4294967298"}, {"threads", "many"},     {"strategy", "magic"},
        {"memory_limit", "0"},   {"memory_limit", "G"},   {"memory_limit", "4X"},
        {"memory_limit", "-4G"}, {"memory_limit", "4iB"}, {"memory_limit", "99999999999T"},
        {"strict", "2"},         {"hosts", "a b"},        {"hosts", "a,-b"},
        {"compiler", ""},        {"mpirun", " "},         {"mpirun", "mpirun 'open"},
    };
    clearenv();
    plait_options options = defaults(*state);
    plait_error error;
    for (int32_t i = 0; i < PLAIT_COUNT_OF(cases); i++) {
        const char *key = cases[i][0], *before = value_of(&options, key);
        assert_fails(plait_options_set(&options, key, cases[i][1], &error), &error, PLAIT_INVALID,
                     key);
        assert_string_equal(value_of(&options, key), before);
    }
    assert_fails(plait_options_set(&options, "rank", "2", &error), &error, PLAIT_INVALID,
                 "unknown option 'rank'; the options are ranks, hosts");
}

static void the_launcher_is_cut_into_words_and_not_expanded(void **state) {
    clearenv();
    plait_options options = defaults(*state);
    plait_error error;
    assert_ok(
        plait_options_set(&options, "mpirun", " '/my mpi/run'  -x A=\"it's\" $HOME ''", &error),
        &error);
    const char *const words[] = {"/my mpi/run", "-x", "A=it's", "$HOME", ""};
    for (int32_t i = 0; i < PLAIT_COUNT_OF(words); i++)
        assert_string_equal(options.mpirun[i], words[i]);
    assert_null(options.mpirun[PLAIT_COUNT_OF(words)]);
}

static void variables_override_the_defaults(void **state) {
    test_fixture *fixture = *state;
    clearenv();
    setenv("PLAIT_MEMORY_LIMIT", "2K", 1);
    setenv("PLAIT_RANKS", "", 1);
    setenv("PLAIT_INTERNAL_ANYTHING", "1", 1);
    plait_options options = defaults(fixture);
    assert_true(options.memory_limit_bytes == 2048 && options.ranks == PLAIT_RANKS_UNSET);
    setenv("PLAIT_THREDS", "2", 1);
    assert_fails(plait_options_init(&options, fixture->arena, &fixture->error), &fixture->error,
                 PLAIT_INVALID, "unknown option 'PLAIT_THREDS'");
}

static void flags_take_their_values_either_way(void **state) {
    clearenv();
    plait_options options = defaults(*state);
    plait_error error;
    char *argv[] = {"-n", "2",   "--strict", "--memory-limit=1M", "--threads",
                    "3",  "-n5", "--fast",   "--hosts",           NULL};
    int at = 0;
    assert_ok(plait_options_parse_flag(&options, argv, &at, &error), &error);
    assert_true(at == 2 && options.ranks == 2);
    while (at < 7)
        assert_ok(plait_options_parse_flag(&options, argv, &at, &error), &error);
    assert_true(options.ranks == 5 && options.strict && options.threads == 3);
    assert_int_equal(options.memory_limit_bytes, 1 << 20);
    assert_fails(plait_options_parse_flag(&options, argv, &at, &error), &error, PLAIT_INVALID,
                 "unknown option '--fast'");
    assert_fails(plait_options_parse_flag(&options, argv, &at, &error), &error, PLAIT_INVALID,
                 "'--hosts' needs a value");

    plait_text help = {.arena = options.arena};
    plait_options_print_help(&help);
    assert_non_null(strstr(plait_text_string(&help), "--memory-limit SIZE"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_WITH_FIXTURE(the_cache_is_in_the_xdg_folder_or_else_at_home),
        TEST_WITH_FIXTURE(values_are_understood),
        TEST_WITH_FIXTURE(a_bad_value_is_named_and_changes_nothing),
        TEST_WITH_FIXTURE(the_launcher_is_cut_into_words_and_not_expanded),
        TEST_WITH_FIXTURE(variables_override_the_defaults),
        TEST_WITH_FIXTURE(flags_take_their_values_either_way),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
