/* Running the `plait` command through a shell. Files are named from the fixture's folder. */
#ifndef PLAIT_TESTS_SHELL_H
#define PLAIT_TESTS_SHELL_H

#include "tests/launch/network.h"

#define BINDING_MPIRUN "mpirun --allow-run-as-root --oversubscribe "
#define MPIRUN BINDING_MPIRUN "--map-by slot --bind-to none "

typedef struct outcome {
    int status;
    const char *out, *err;
} outcome;

/* Every command must take its job's files with it. */
outcome shell(test_fixture *f, const char *format, ...) PLAIT_PRINTF(2, 3);

const char *read_text(test_fixture *f, const char *name);
void write_text(test_fixture *f, const char *name, const char *text);
void write_tensor(test_fixture *f, const char *name, plait_tensor tensor);
/* Writes net.plait, ids.npy and y.npy, and returns y. */
plait_tensor prepare(test_fixture *f);

int count_of(const char *text, const char *words);
void assert_says(const char *text, const char *words, int times);
void assert_succeeds(outcome result);
/* If `launched`, the notices of the user's own mpirun do not count. */
void assert_one_line(test_fixture *f, const char *err, bool launched, const char *words);

#endif
