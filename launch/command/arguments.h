/* The command line of `plait run`, `explain` and `topo`. */
#ifndef PLAIT_LAUNCH_ARGUMENTS_H
#define PLAIT_LAUNCH_ARGUMENTS_H

#include "launch/options.h"
#include "plait.h"

/* It lives in the arena of its options, and points into argv. */
typedef struct plait_command_line {
    plait_options options;
    plait_setting *settings; /* the options that flags gave */
    int32_t setting_count;
    const char **operands; /* the model and its inputs */
    int32_t operand_count;
    char **script; /* a Python script and its own arguments, ending with NULL; or NULL */
    const char *python;
    const char *output_folder;
    const char **expected; /* a .npy file for each of the first outputs */
    int32_t expected_count;
    bool verbose;
    bool help;
} plait_command_line;

/* `argv` is what follows the name of the command, and ends with NULL. Only if `runs` are the flags
 * of `plait run` known. */
PLAIT_MUST_CHECK plait_status plait_command_line_parse(plait_arena *arena, char **argv, bool runs,
                                                       plait_command_line *line,
                                                       plait_error *error);

#endif
