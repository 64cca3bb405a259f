/* The command line of `plait run`, `explain`, `bench` and `topo`. */
#ifndef PLAIT_LAUNCH_ARGUMENTS_H
#define PLAIT_LAUNCH_ARGUMENTS_H

#include "launch/options.h"
#include "plait.h"

/* It lives in the arena of its options, and points into argv. A flag that is not given is NULL. */
typedef struct plait_command_line {
    plait_options options;
    plait_setting *settings; /* the options that flags gave */
    int32_t setting_count;
    const char **operands; /* the model and its inputs */
    int32_t operand_count;
    const char *help;
    const char *output_folder;

    char **script; /* a Python script and its own arguments, ending with NULL; or NULL */
    const char *python;
    const char **expected; /* a .npy file for each of the first outputs */
    int32_t expected_count;
    const char *verbose;

    const char *cluster, *timed_rank;
    const char *counts, *strategies, *scaling, *seconds, *rounds, *pause_ms;
    const char *describes;
} plait_command_line;

/* `argv` is what follows the name of the command, and ends with NULL. */
PLAIT_MUST_CHECK plait_status plait_command_line_parse(plait_arena *arena, const char *command,
                                                       char **argv, plait_command_line *line,
                                                       plait_error *error);

/* Leaves `value` alone if `text` is NULL. `name` is for the message. */
PLAIT_MUST_CHECK plait_status plait_number_parse(const char *name, const char *text, double least,
                                                 double most, double *value, plait_error *error);
PLAIT_MUST_CHECK plait_status plait_count_parse(const char *name, const char *text, int32_t least,
                                                int32_t most, int32_t *value, plait_error *error);

#endif
