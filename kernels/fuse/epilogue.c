/* An epilogue is elementwise work that is done on each tile of a matmul, convolution or attention
 * while the tile is in cache. Everything that uses the tiled node must flow into its last node,
 * which alone is stored. */
#include "kernels/fuse/nest.h"

/* Each reshape can double the length of an index. */
enum { LONGEST_EPILOGUE = 64, MOST_RESHAPES = 6 };

typedef struct region {
    plait_value nodes[LONGEST_EPILOGUE];
    int32_t next_user[LONGEST_EPILOGUE]; /* the first of each node's users that is not inside */
    int32_t count;
} region;

/* Moves the earliest user from outside into the region, and returns it. `open` is kept as the
 * number of uses that lead out. */
static plait_value grow(const plait_fusion *fusion, region *inside, int32_t *open) {
    plait_value earliest = NULL;
    for (int32_t i = 0; i < inside->count; i++) {
        const plait_users *users = &fusion->users[inside->nodes[i]->id];
        plait_value user =
            inside->next_user[i] < users->count ? users->nodes[inside->next_user[i]] : NULL;
        if (user && (!earliest || user->id < earliest->id))
            earliest = user;
    }
    if (!earliest)
        return NULL;
    for (int32_t i = 0; i < inside->count; i++) {
        const plait_users *users = &fusion->users[inside->nodes[i]->id];
        for (int32_t *at = &inside->next_user[i];
             *at < users->count && users->nodes[*at] == earliest; ++*at)
            --*open;
    }
    inside->nodes[inside->count++] = earliest;
    *open += fusion->users[earliest->id].count;
    return earliest;
}

static void find_epilogue(plait_fusion *fusion, plait_value anchor) {
    region inside = {.nodes = {anchor}, .count = 1};
    int32_t open = fusion->users[anchor->id].count, kept = 1, reshapes = 0;
    bool must_end = fusion->users[anchor->id].is_output;
    while (!must_end && inside.count < LONGEST_EPILOGUE) {
        plait_value node = grow(fusion, &inside, &open);
        if (!node || fusion->anchors[node->id] || node->loop != anchor->loop)
            break;
        if (node->op == PLAIT_OP_RESHAPE && ++reshapes > MOST_RESHAPES)
            break;
        const plait_users *users = &fusion->users[node->id];
        bool closes = open == users->count;
        /* A view is followed only where nothing bypasses it, so each element meets only itself. */
        bool is_view = closes && (node->op == PLAIT_OP_RESHAPE || node->op == PLAIT_OP_PERMUTE);
        if (!is_view && node->op != PLAIT_OP_MAP && node->op != PLAIT_OP_CAST &&
            node->op != PLAIT_OP_STORE)
            break;
        must_end = users->is_output || node->op == PLAIT_OP_STORE;
        if (closes && (must_end || !is_view))
            kept = inside.count;
    }
    for (int32_t i = 0; i < kept; i++)
        fusion->anchors[inside.nodes[i]->id] = anchor;
    fusion->ends_epilogue[inside.nodes[kept - 1]->id] = true;
}

/* Where two tiled nodes meet, as at a residual sum, the later one takes the work. */
void plait_fusion_find_epilogues(plait_fusion *fusion) {
    for (int32_t id = fusion->graph->node_count - 1; id >= 0; id--) {
        plait_value node = fusion->graph->nodes[id];
        bool live = fusion->users[id].count > 0 || fusion->users[id].is_output;
        if (live && plait_node_family(node) == PLAIT_FAMILY_TILED)
            find_epilogue(fusion, node);
    }
}
