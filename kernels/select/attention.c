/* Attention reads its keys and values where they are, however a model has spelled them. */
#include "kernels/select/selector.h"

plait_value select_attention(const selector *s, plait_node node) {
    enum { HEADS = 1 };
    plait_value args[] = {node.args[0], node.args[1], node.args[2], node.args[node.arg_count - 1]};
    /* A model may repeat each key head for the query heads that share it. */
    plait_size repeats = select_find_repeats(s, args[1], HEADS);
    bool are_repeated = plait_size_is_const(repeats) && repeats->constant > 1 &&
                        repeats == select_find_repeats(s, args[2], HEADS);
    plait_value narrow[] = {select_find_narrow(s, args[1]), select_find_narrow(s, args[2])};
    for (int32_t i = 1; i <= 2; i++) {
        plait_size heads = plait_size_div(s->graph->sizes, args[i]->shape.at[HEADS], repeats);
        args[i] = narrow[0] && narrow[1] ? narrow[i - 1] : args[i];
        if (are_repeated)
            args[i] = plait_build_slice(s->graph, args[i], HEADS, select_const(s, 0), heads,
                                        repeats->constant);
    }
    for (int32_t i = 0; i < node.arg_count && i < PLAIT_COUNT_OF(args); i++)
        args[i] = select_in_memory(s, args[i]);
    node.args = args;
    node.attrs.panel = s->panel;
    return plait_graph_add(s->graph, &node);
}
