#include "tests/launch/shell.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "launch/npy.h"

const char *read_text(test_fixture *f, const char *name) {
    plait_span file;
    assert_ok(plait_file_map(test_path(f, name), &file, &f->error), &f->error);
    const char *text =
        plait_arena_printf(f->arena, "%.*s", (int)file.bytes, (const char *)file.data);
    plait_file_unmap(file);
    return text;
}

void write_text(test_fixture *f, const char *name, const char *text) {
    plait_span span = {text, strlen(text)};
    assert_ok(plait_file_write(test_path(f, name), &span, 1, &f->error), &f->error);
}

void write_tensor(test_fixture *f, const char *name, plait_tensor tensor) {
    assert_ok(plait_npy_write(test_path(f, name), &tensor, &f->error), &f->error);
}

outcome shell(test_fixture *f, const char *format, ...) {
    va_list args;
    va_start(args, format);
    const char *command = plait_arena_vprintf(f->arena, format, args);
    va_end(args);
    test_watch_jobs(f);
    setenv("FOLDER", f->folder, 1);
    setenv("COMMAND", PLAIT_COMMAND, 1);
    /* NOLINTNEXTLINE(cert-env33-c): the shell is how users run it. */
    int status = system(plait_arena_printf(
        f->arena, "cd \"$FOLDER\" && PATH=\"${COMMAND%%/*}:$PATH\" && (%s) >stdout 2>stderr",
        command));
    test_assert_no_job_files(f);
    return (outcome){WEXITSTATUS(status), read_text(f, "stdout"), read_text(f, "stderr")};
}

int count_of(const char *text, const char *words) {
    int count = 0;
    for (; (text = strstr(text, words)); text++)
        count++;
    return count;
}

void assert_says(const char *text, const char *words, int times) {
    if (count_of(text, words) != times)
        fail_msg("expected \"%s\" %d times in:\n%s", words, times, text);
}

void assert_succeeds(outcome result) {
    assert_string_equal(result.err, "");
    assert_int_equal(result.status, 0);
}

/* The user's own mpirun may add notices, each between two rules of dashes. */
static const char *without_notices(test_fixture *f, const char *text) {
    const char *kept = "";
    bool in_notice = false;
    while (*text) {
        int length = (int)(strchrnul(text, '\n') - text);
        length += text[length] == '\n';
        if (strncmp(text, "--------", 8) == 0)
            in_notice = !in_notice;
        else if (!in_notice)
            kept = plait_arena_printf(f->arena, "%s%.*s", kept, length, text);
        text += length;
    }
    assert_false(in_notice);
    return kept;
}

void assert_one_line(test_fixture *f, const char *err, bool launched, const char *words) {
    const char *own = launched ? without_notices(f, err) : err;
    assert_says(own, "\n", 1);
    if (strstr(own, "plait: ") != own || !strstr(own, words))
        fail_msg("expected \"plait: \" and then \"%s\" in: %s", words, own);
}

plait_tensor prepare(test_fixture *f) {
    test_network network = test_network_make(f, false);
    test_network_save(&network);
    plait_tensor ids = test_ids(f, 7);
    plait_tensor y = test_network_reference(&network, &ids);
    write_tensor(f, "ids.npy", ids);
    write_tensor(f, "y.npy", y);
    return y;
}
