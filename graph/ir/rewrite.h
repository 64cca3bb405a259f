/* What passes share: building a new graph from an old one, and finding a node's users. */
#ifndef PLAIT_GRAPH_REWRITE_H
#define PLAIT_GRAPH_REWRITE_H

#include "graph/ir/graph.h"

/* For qsort and bsearch: orders the values of a graph as they were added. */
int plait_value_compare(const void *a, const void *b);

/* The live nodes that use one node, in order, once for each operand that it is. */
typedef struct plait_users {
    plait_value *nodes;
    int32_t count;
    bool is_output;
} plait_users;

/* By node id. */
plait_users *plait_graph_find_users(const plait_graph *graph, plait_arena *arena);

/* `node` with each operand replaced by its entry in `made`, as a prototype for `graph`, whose
 * origin becomes the node's. */
plait_node plait_node_carry(plait_graph *graph, plait_value node, const plait_value *made);

/* Adds that node to `graph`, or a source of `old` with its port. */
plait_value plait_node_copy(plait_graph *graph, const plait_graph *old, plait_value node,
                            const plait_value *made);

/* Returns the value in `graph` that replaces `old`, or NULL to keep it. `made` has the replacement
 * of every earlier live node, by id. */
typedef plait_value plait_rewrite_rule(void *context, plait_graph *graph, plait_value old,
                                       const plait_value *made);

/* Copies the live nodes through `rule`. A source that the rule keeps is copied with its port. If
 * the old graph has failed, so has the new. */
plait_graph *plait_graph_rewrite(const plait_graph *old, plait_arena *arena,
                                 plait_rewrite_rule *rule, void *context);

#endif
