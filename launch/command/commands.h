/* What the `plait` command can do. Each prints its results on stdout, and all but
 * topo are given a first operand or a script. */
#ifndef PLAIT_LAUNCH_COMMANDS_H
#define PLAIT_LAUNCH_COMMANDS_H

#include "launch/command/arguments.h"

enum { PLAIT_OUTPUT_FOLDER_MODE = 0777 };

typedef plait_status plait_command(plait_runtime *runtime, const plait_command_line *line,
                                   plait_error *error);

PLAIT_MUST_CHECK plait_command plait_command_run;
PLAIT_MUST_CHECK plait_command plait_command_explain;
PLAIT_MUST_CHECK plait_command plait_command_bench;
PLAIT_MUST_CHECK plait_command plait_command_topo;

/* Becomes the script's interpreter, so it returns only after a failure. */
PLAIT_MUST_CHECK plait_status plait_command_script(const plait_command_line *line,
                                                   plait_error *error);

/* Prints one line on stderr if this is a launcher's first rank, and most cores will be idle. */
void plait_hint_at_binding(const char *command, char **argv);

/* `arguments` may be NULL. */
PLAIT_MUST_CHECK plait_status plait_print_plan(plait_model *model, const plait_arguments *arguments,
                                               plait_error *error);

/* "rank 0: pid 71 on node, cpus 0-3", without a newline. */
void plait_print_rank(int32_t rank, const plait_rank_stats *stats);

#endif
