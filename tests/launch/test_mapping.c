/* A model file that changes under its model. The linker sends the controller's looks at the file,
 * and its releases of the file's pages, through the functions here. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/launch/network.h"

enum { COUNT = 16 };

static int looks;
static const char *to_spoil; /* at the next release */

/* Changes the last weights of the file, and a second call changes them back. */
static void flip(const char *path) {
    static time_t seconds;
    uint32_t words[1000];
    int file = open(path, O_RDWR);
    off_t offset = lseek(file, -(off_t)sizeof words, SEEK_END);
    assert_int_equal(pread(file, words, sizeof words, offset), sizeof words);
    for (int32_t i = 0; i < PLAIT_COUNT_OF(words); i++)
        words[i] ^= UINT32_C(1) << 31;
    assert_int_equal(pwrite(file, words, sizeof words, offset), sizeof words);
    /* The clock of a file system may not have moved. */
    struct timespec time = {.tv_sec = ++seconds};
    assert_int_equal(futimens(file, (struct timespec[]){time, time}), 0);
    close(file);
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names. */
int __real_fstat(int file, struct stat *about);
int __wrap_fstat(int file, struct stat *about);
int __real_madvise(void *pages, size_t bytes, int advice);
int __wrap_madvise(void *pages, size_t bytes, int advice);

int __wrap_fstat(int file, struct stat *about) {
    looks++;
    return __real_fstat(file, about);
}

int __wrap_madvise(void *pages, size_t bytes, int advice) {
    if (to_spoil && advice == MADV_DONTNEED) {
        flip(to_spoil);
        to_spoil = NULL;
    }
    return __real_madvise(pages, bytes, advice);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void what_was_copied_during_a_write_is_never_used(void **state) {
    test_fixture *f = *state;
    test_network network = test_network_make(f, false);
    const char *path = test_network_save(&network);
    plait_runtime *runtime = plait_runtime_create(PLAIT_COMMAND);
    plait_model *model = NULL;
    assert_ok(plait_model_load(runtime, path, NULL, 0, &model, &f->error), &f->error);
    plait_tensor ids = test_ids(f, COUNT), y;
    to_spoil = path;
    assert_fails(test_network_run(&network, model, &ids, &y), &f->error, PLAIT_INVALID,
                 "was changed while its weights were being read");
    assert_fails(test_network_run(&network, model, &ids, &y), &f->error, PLAIT_INVALID,
                 "has been overwritten");
    flip(path);
    test_network_check(&network, model, COUNT);

    /* Now the model has all that it needs. */
    flip(path);
    looks = 0;
    test_network_check(&network, model, COUNT + 1);
    assert_int_equal(looks, 0);
    plait_model_destroy(model);
    plait_runtime_destroy(runtime);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_WITH_FIXTURE(what_was_copied_during_a_write_is_never_used),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
