#include "tests/support.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void test_check_status(plait_status status, const plait_error *error, plait_status expected,
                       const char *words, const char *file, int line) {
    const char *message = status == PLAIT_OK ? "" : error->message;
    if (status == expected && strstr(message, words))
        return;
    print_error("expected status %d \"%s\", but got status %d \"%s\"\n", expected, words, status,
                message);
    _fail(file, line);
}

int test_fixture_create(void **state) {
    plait_arena *arena = plait_arena_create();
    test_fixture *fixture = PLAIT_NEW(arena, test_fixture, 1);
    fixture->arena = arena;
    fixture->folder = mkdtemp(plait_arena_printf(arena, "%s/plait-test-XXXXXX", P_tmpdir));
    *state = fixture;
    return fixture->folder ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

int test_fixture_destroy(void **state) {
    enum { OPEN_FOLDERS = 8 };
    test_fixture *fixture = *state;
    int result = nftw(fixture->folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
    plait_arena_destroy(fixture->arena);
    return result;
}

const char *test_path(test_fixture *fixture, const char *name) {
    return plait_arena_printf(fixture->arena, "%s/%s", fixture->folder, name);
}
