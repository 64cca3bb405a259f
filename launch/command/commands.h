/* What the `plait` command can do. Each prints its results on stdout. */
#ifndef PLAIT_LAUNCH_COMMANDS_H
#define PLAIT_LAUNCH_COMMANDS_H

#include "launch/command/arguments.h"

typedef plait_status plait_command(plait_runtime *runtime, const plait_command_line *line,
                                   plait_error *error);

PLAIT_MUST_CHECK plait_command plait_command_run;
PLAIT_MUST_CHECK plait_command plait_command_explain;
PLAIT_MUST_CHECK plait_command plait_command_topo;

/* Becomes the script's interpreter, so it returns only after a failure. */
PLAIT_MUST_CHECK plait_status plait_command_script(const plait_command_line *line,
                                                   plait_error *error);

/* "rank 0: pid 71 on node, cpus 0-3", without a newline. */
void plait_print_rank(int32_t rank, const plait_rank_stats *stats);

#endif
