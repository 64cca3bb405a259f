/* What a plan needs and does, in numbers and in words. */
#ifndef PLAIT_SCHEDULER_SUMMARY_H
#define PLAIT_SCHEDULER_SUMMARY_H

#include "scheduler/split/split.h"

/* Fills in the plan's usages and its forecast, from its programs at the request's sizes. `graph` is
 * the captured one. */
PLAIT_MUST_CHECK plait_status plait_plan_measure(plait_plan *plan, const plait_graph *graph,
                                                 const plait_split *split, plait_error *error);

/* Then its alternatives, from all the splits that were found, and its summary. */
void plait_plan_summarize(plait_plan *plan, const plait_split *splits, int32_t split_count);

#endif
