#include "tests/support.h"

#include <glob.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "graph/base/file.h"

static void assert_holds(const char *path, const char *text, size_t bytes) {
    plait_span contents;
    plait_error error;
    assert_ok(plait_file_map(path, &contents, &error), &error);
    assert_int_equal(contents.bytes, bytes);
    assert_memory_equal(contents.data, text, bytes);
    plait_file_unmap(contents);
}

static void parts_are_joined_into_a_file_that_obeys_the_umask(void **state) {
    plait_error error;
    const char *path = test_path(*state, "file");
    umask(027);
    assert_ok(plait_file_write(path, NULL, 0, &error), &error);
    assert_holds(path, "", 0);
    plait_span parts[] = {{"ab", 2}, {NULL, 0}, {"c", 1}};
    assert_ok(plait_file_write(path, parts, 3, &error), &error);
    assert_holds(path, "abc", 3);
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0640);
}

static void a_failed_write_leaves_the_old_file_and_nothing_else(void **state) {
    plait_error error;
    const char *path = test_path(*state, "file");
    assert_ok(plait_file_write(path, &(plait_span){"old", 3}, 1, &error), &error);
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    (void)signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, before.rlim_max});
    plait_status status = plait_file_write(path, &(plait_span){"too long", 8}, 1, &error);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_fails(status, &error, PLAIT_SYSTEM, path);
    assert_holds(path, "old", 3);
    glob_t hidden;
    assert_int_equal(glob(test_path(*state, ".??*"), 0, NULL, &hidden), GLOB_NOMATCH);
    globfree(&hidden);
}

static void only_a_regular_file_is_mapped(void **state) {
    plait_error error;
    plait_span contents;
    const char *path = test_path(*state, "pipe");
    assert_fails(plait_file_map(path, &contents, &error), &error, PLAIT_SYSTEM, "No such file");
    assert_int_equal(mkfifo(path, 0600), 0);
    assert_fails(plait_file_map(path, &contents, &error), &error, PLAIT_INVALID, "regular file");
}

static void a_folder_is_made_with_its_parents(void **state) {
    plait_error error;
    for (int again = 0; again < 2; again++)
        assert_ok(plait_folder_make(test_path(*state, "a//b/c/"), 0700, &error), &error);
    const char *path = test_path(*state, "a/b/c/file");
    assert_ok(plait_file_write(path, NULL, 0, &error), &error);
    assert_fails(plait_folder_make(path, 0700, &error), &error, PLAIT_SYSTEM, "Not a directory");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_WITH_FIXTURE(parts_are_joined_into_a_file_that_obeys_the_umask),
        TEST_WITH_FIXTURE(a_failed_write_leaves_the_old_file_and_nothing_else),
        TEST_WITH_FIXTURE(only_a_regular_file_is_mapped),
        TEST_WITH_FIXTURE(a_folder_is_made_with_its_parents),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
