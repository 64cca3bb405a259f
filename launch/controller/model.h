/* A model inside the controller. Its runtime's lock covers all of it but `info`. */
#ifndef PLAIT_LAUNCH_MODEL_H
#define PLAIT_LAUNCH_MODEL_H

#include "graph/capture/guards.h"
#include "graph/capture/model_file.h"
#include "launch/controller/runtime.h"

/* A weight, or a piece of state. */
typedef struct plait_weight {
    int32_t source;
    bool is_set;
    bool is_mapped;  /* its memory is in the model's file */
    bool is_stamped; /* the binding has its stamp, which lasts until it is set again */
    plait_tensor tensor;
    uint64_t identity;
    uint64_t epoch;
    plait_store own; /* of state, or of a small weight that was taken out of the file */
} plait_weight;

typedef struct plait_output {
    plait_tensor layout; /* under the symbols that are bound */
    int64_t bytes;
    plait_store staged; /* for one that overwrites a source: holds it until the run has succeeded */
    bool is_in_place;   /* or else it is written straight over its source: see state.h */
} plait_output;

struct plait_model {
    plait_arena *arena;
    plait_runtime *runtime;
    plait_model *next;
    plait_options options;
    plait_site *local;
    plait_site *ranks;            /* may be NULL */
    const plait_machine *machine; /* NULL until the first plan */

    plait_model_file file; /* has only a capture, unless the model was loaded */
    const plait_guards *guards;
    plait_model_info info;
    int32_t *input_sources;  /* the source that each input is */
    plait_span *input_spans; /* of the call under way */
    plait_weight *weights;
    plait_output *outputs; /* for each of the graph's */
    void *contents;        /* what is known of each tensor that was copied: see weights.c */

    plait_binding binding;
    int64_t *found_symbols; /* a call's, until its guards have passed */
    bool is_bound;          /* `outputs` fit the binding's symbols */
    bool is_planned;        /* and so does `current` */
    bool is_supplied;       /* the residents of `current` fit the weights */
    bool reads_file;        /* a run of `current` does, and not only its recipes */
    plait_deployment *current;
    plait_deployment plans[PLAIT_SIZE_CLASSES];
    int64_t last_used[PLAIT_SIZE_CLASSES]; /* for each plan, the runtime's count of `uses` then */
};

#endif
