/* The compiler and its cache. */
#include "tests/support.h"

#include <glob.h>
#include <stdio.h>
#include <unistd.h>

#include "kernels/library.h"

static const char kernel[] = "EXPORT void NAME(run)(const plait_call *call) {}\n";

typedef struct built {
    plait_status status;
    bool compiled;
    const char *path;
} built;

static built build(test_fixture *fixture, const char *source, const char *compiler) {
    plait_library library = {.arena = fixture->arena,
                             .known.arena = fixture->arena,
                             .isa = &plait_isas[plait_isa_detect()]};
    plait_library_add(&library, source);
    built result = {0};
    plait_toolchain toolchain = {test_path(fixture, "a cache; with $odd 'name"), compiler, 2};
    result.status = plait_library_build(&library, &toolchain, &result.compiled, &fixture->error);
    result.path = result.status == PLAIT_OK ? library.objects[0].path : "";
    return result;
}

static void an_object_is_compiled_once_and_again_if_it_is_damaged(void **state) {
    built first = build(*state, kernel, "cc");
    assert_true(first.status == PLAIT_OK && first.compiled);
    built second = build(*state, kernel, "cc");
    assert_false(second.compiled);
    assert_string_equal(first.path, second.path);
    assert_int_equal(truncate(first.path, 5000), 0);
    assert_true(build(*state, kernel, "cc").compiled);

    FILE *file = fopen(first.path, "r+e");
    assert_true(file && fseek(file, 1, SEEK_SET) == 0 && fputc('e', file) && fclose(file) == 0);
    assert_true(build(*state, kernel, "cc").compiled);

    assert_int_equal(rename(build(*state, "int other;\n", "cc").path, first.path), 0);
    assert_true(build(*state, kernel, "cc").compiled);
}

static void a_missing_or_failing_compiler_is_named_and_leaves_no_object(void **state) {
    test_fixture *fixture = *state;
    assert_fails(build(fixture, kernel, "no-such-cc").status, &fixture->error, PLAIT_SYSTEM,
                 "cannot run the C compiler 'no-such-cc'");
    assert_fails(build(fixture, "#error not today\n", "cc").status, &fixture->error, PLAIT_SYSTEM,
                 "not today");
    glob_t found;
    assert_int_equal(glob(test_path(fixture, "*/*/*.*[!ch]"), 0, NULL, &found), GLOB_NOMATCH);
    globfree(&found);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_WITH_FIXTURE(an_object_is_compiled_once_and_again_if_it_is_damaged),
        TEST_WITH_FIXTURE(a_missing_or_failing_compiler_is_named_and_leaves_no_object),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
