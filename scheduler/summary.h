/* What a plan needs and does, in numbers and in words. */
#ifndef PLAIT_SCHEDULER_SUMMARY_H
#define PLAIT_SCHEDULER_SUMMARY_H

#include "scheduler/split/split.h"

/* Describes the plan's programs at the request's sizes, and finds the most memory that one of them
 * needs for weights and temporaries. */
PLAIT_MUST_CHECK plait_status plait_plan_summarize(plait_plan *plan, const plait_split *split,
                                                   const plait_graph *graph, int64_t *peak_bytes,
                                                   plait_error *error);

#endif
