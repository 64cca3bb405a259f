#include "tests/support.h"

#include <sys/stat.h>
#include <unistd.h>

#include "graph/base/cache.h"

enum { NOBODY = 65534 };

static plait_status open_part(test_fixture *f) {
    const char *folder;
    return plait_cache_open(f->arena, test_path(f, "cache"), "part", &folder, &f->error);
}

static mode_t mode_of(test_fixture *f, const char *name) {
    struct stat about;
    assert_int_equal(stat(test_path(f, name), &about), 0);
    return about.st_mode & ALLPERMS;
}

static void assert_refused(test_fixture *f) {
    assert_fails(open_part(f), &f->error, PLAIT_SYSTEM, "can be written by another user");
}

static void the_folder_is_made_private_and_kept_so(void **state) {
    test_fixture *f = *state;
    mode_t mask = umask(0);
    assert_ok(open_part(f), &f->error);
    umask(mask);
    assert_true(mode_of(f, "cache") == 0700 && mode_of(f, "cache/part") == 0700);
    assert_int_equal(chmod(test_path(f, "cache/part"), 0755), 0);
    assert_ok(open_part(f), &f->error);
    assert_int_equal(mode_of(f, "cache/part"), 0700);
}

static void a_folder_that_others_can_write_or_replace_is_refused(void **state) {
    test_fixture *f = *state;
    const char *cache = test_path(f, "cache"), *part = test_path(f, "cache/part");
    assert_ok(open_part(f), &f->error);
    assert_int_equal(chmod(cache, 0777), 0);
    assert_refused(f);
    assert_int_equal(chmod(cache, 01777), 0);
    assert_ok(open_part(f), &f->error);
    assert_int_equal(chmod(part, 0720), 0);
    assert_refused(f);
    assert_true(rmdir(part) == 0 && symlink(f->folder, part) == 0);
    assert_refused(f);
}

static void a_folder_of_another_user_is_refused(void **state) {
    test_fixture *f = *state;
    if (geteuid() != 0)
        skip();
    const char *names[] = {"cache", "cache/part"};
    for (int32_t i = 0; i < PLAIT_COUNT_OF(names); i++) {
        assert_ok(open_part(f), &f->error);
        assert_int_equal(chown(test_path(f, names[i]), NOBODY, NOBODY), 0);
        assert_refused(f);
        assert_int_equal(chown(test_path(f, names[i]), 0, 0), 0);
    }
}

static void an_entry_that_is_cut_or_changed_anywhere_is_missing(void **state) {
    test_fixture *f = *state;
    const char *path = test_path(f, "entry");
    plait_span found, file;
    assert_false(plait_cache_read(f->arena, path, &found));
    assert_ok(plait_cache_write(path, (plait_span){"rates", 5}, &f->error), &f->error);
    assert_true(plait_cache_read(f->arena, path, &found) && found.bytes == 5);
    assert_memory_equal(found.data, "rates", 5);
    assert_ok(plait_file_map(path, &file, &f->error), &f->error);
    for (size_t at = 0; at < file.bytes; at++) {
        char *copy = plait_arena_copy(f->arena, file.data, file.bytes);
        copy[at] ^= 1;
        plait_span damaged[] = {{copy, at}, {copy, file.bytes}};
        for (int32_t i = 0; i < PLAIT_COUNT_OF(damaged); i++) {
            assert_ok(plait_file_write(path, &damaged[i], 1, &f->error), &f->error);
            assert_false(plait_cache_is_intact(path));
        }
    }
    plait_file_unmap(file);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_WITH_FIXTURE(the_folder_is_made_private_and_kept_so),
        TEST_WITH_FIXTURE(a_folder_that_others_can_write_or_replace_is_refused),
        TEST_WITH_FIXTURE(a_folder_of_another_user_is_refused),
        TEST_WITH_FIXTURE(an_entry_that_is_cut_or_changed_anywhere_is_missing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
