#include "launch/controller/weights.h"

#include <search.h>
#include <stdlib.h>
#include <xxhash.h>

/* Marks the identities of a file's weights, which never change. */
static const uint64_t from_file = UINT64_C(1) << 63;

/* A weight that runs read in place leaves the file if it is no larger. A larger one is mostly a
 * table, of which few rows need ever be in memory. */
enum { SMALL_WEIGHT_BYTES = 256 << 10 };

/* What a tensor held at one of its caller's epochs. The hash is the epoch that executors see, so
 * they agree between models, and a tensor that was written to without changing stays where it is.
 */
typedef struct contents {
    uint64_t identity;
    uint64_t epoch;
    uint64_t hash;
} contents;

static int compare_identities(const void *a, const void *b) {
    uint64_t left = ((const contents *)a)->identity;
    uint64_t right = ((const contents *)b)->identity;
    return (left > right) - (left < right);
}

static contents *find_contents(const plait_model *model, uint64_t identity) {
    contents **found =
        tfind(&(contents){.identity = identity}, &model->contents, compare_identities);
    return found ? *found : NULL;
}

static uint64_t hash_tensor(const plait_tensor *tensor) {
    plait_span span = plait_tensor_span(tensor);
    uint64_t layout = XXH3_64bits(tensor->strides, (size_t)tensor->dims * sizeof(int64_t));
    return XXH3_64bits_withSeed(span.data, span.bytes, layout);
}

static plait_status find_hash(plait_model *model, const plait_weight *weight, uint64_t *hash,
                              plait_error *error) {
    contents *known = find_contents(model, weight->identity);
    if (!known) {
        known = calloc(1, sizeof *known);
        if (known)
            known->identity = weight->identity;
        if (!known || !tsearch(known, &model->contents, compare_identities)) {
            free(known);
            return plait_fail(error, PLAIT_SYSTEM, "no memory to keep track of a weight");
        }
    }
    if (weight->epoch == PLAIT_EPOCH_UNWATCHED || weight->epoch != known->epoch)
        *known = (contents){weight->identity, weight->epoch, hash_tensor(&weight->tensor)};
    *hash = known->hash;
    return PLAIT_OK;
}

plait_status plait_weights_restamp(plait_model *model, const plait_deployment *deployment,
                                   plait_restamping *result, plait_error *error) {
    *result = (plait_restamping){0};
    for (int32_t i = 0; i < model->info.weight_count; i++) {
        plait_weight *weight = &model->weights[i];
        if (!weight->is_set)
            return plait_fail(error, PLAIT_INVALID, "weight %s is not set",
                              model->info.weights[i].name);
        if (weight->is_stamped || !deployment->copied[weight->source])
            continue;
        plait_weight_stamp stamp = {weight->identity, weight->epoch};
        if (!(weight->identity & from_file))
            PLAIT_TRY(find_hash(model, weight, &stamp.epoch, error));
        plait_weight_stamp *held = &model->binding.stamps[weight->source];
        if (held->identity != stamp.identity || held->epoch != stamp.epoch) {
            *held = stamp;
            result->changed = true;
        }
        weight->is_stamped = weight->epoch != PLAIT_EPOCH_UNWATCHED;
        result->unwatched |= !weight->is_stamped;
    }
    return PLAIT_OK;
}

/* Points a weight at a copy of `tensor` that the model owns. */
static plait_status keep_copy(const plait_port *port, plait_weight *weight, plait_tensor tensor,
                              plait_error *error) {
    int64_t bytes;
    PLAIT_TRY(plait_port_describe(port, NULL, &weight->tensor, &bytes, error));
    PLAIT_TRY(plait_store_reserve(&weight->own, bytes, error));
    weight->tensor.data = weight->own.data;
    plait_tensor_copy(&weight->tensor, &tensor);
    return PLAIT_OK;
}

static plait_status set_weight(plait_model *model, plait_weight *weight, const plait_tensor *tensor,
                               uint64_t identity, uint64_t epoch, plait_error *error) {
    const plait_port *port = &model->binding.graph->sources[weight->source];
    PLAIT_TRY(plait_port_check(port, NULL, tensor, error));
    PLAIT_TRY(plait_tensor_check_data(tensor, port->name, error));
    if (port->role == PLAIT_ROLE_STATE) {
        PLAIT_TRY(keep_copy(port, weight, *tensor, error));
    } else {
        weight->tensor = *tensor;
        weight->identity = identity;
        weight->epoch = epoch;
    }
    weight->is_set = true;
    weight->is_mapped = weight->is_stamped = false;
    model->is_supplied = false;
    model->binding.fresh = true;
    return PLAIT_OK;
}

plait_status plait_model_set_weight(plait_model *model, int32_t index, const plait_tensor *weight,
                                    uint64_t identity, uint64_t epoch, plait_error *error) {
    if (index < 0 || index >= model->info.weight_count)
        return plait_fail(error, PLAIT_INVALID, "the model has %d weights, so none is number %d",
                          model->info.weight_count, index);
    if (identity & from_file)
        return plait_fail(error, PLAIT_INVALID, "the identity of weight %s is not below 2^63",
                          model->info.weights[index].name);
    plait_runtime_lock(model->runtime);
    plait_status status = set_weight(model, &model->weights[index], weight, identity, epoch, error);
    plait_runtime_unlock(model->runtime);
    return status;
}

static bool is_state(const plait_model *model, const plait_weight *weight) {
    return model->binding.graph->sources[weight->source].role == PLAIT_ROLE_STATE;
}

plait_status plait_weights_take_from_file(plait_model *model, plait_error *error) {
    for (int32_t i = 0; i < model->info.weight_count; i++) {
        plait_weight *weight = &model->weights[i];
        const plait_tensor *tensor = &model->file.tensors[weight->source];
        PLAIT_TRY(set_weight(model, weight, tensor, from_file | (uint64_t)++model->runtime->serial,
                             1, error));
        weight->is_mapped = !is_state(model, weight);
        if (!weight->is_mapped)
            plait_model_file_release(&model->file, plait_tensor_span(tensor));
    }
    return PLAIT_OK;
}

plait_status plait_weights_leave_file(plait_model *model, const plait_deployment *deployment,
                                      plait_error *error) {
    model->reads_file = false;
    for (int32_t i = 0; i < model->info.weight_count; i++) {
        plait_weight *weight = &model->weights[i];
        if (!weight->is_mapped || !deployment->read_in_place[weight->source])
            continue;
        plait_span span = plait_tensor_span(&weight->tensor);
        if (span.bytes > SMALL_WEIGHT_BYTES) {
            model->reads_file = true;
            continue;
        }
        const plait_port *port = &model->binding.graph->sources[weight->source];
        PLAIT_TRY(keep_copy(port, weight, weight->tensor, error));
        plait_model_file_release(&model->file, span);
        weight->is_mapped = false;
        model->binding.fresh = true;
    }
    return PLAIT_OK;
}

void plait_weights_distrust_file(plait_model *model) {
    for (int32_t i = 0; i < model->info.weight_count; i++) {
        plait_weight *weight = &model->weights[i];
        if (weight->identity & from_file) {
            weight->tensor = model->file.tensors[weight->source];
            weight->epoch++;
            weight->is_mapped = true;
            weight->is_stamped = false;
        }
    }
    model->is_supplied = false;
    model->binding.fresh = true;
}

bool plait_weights_forget(plait_model *model, uint64_t identity) {
    for (int32_t i = 0; i < model->info.weight_count; i++) {
        plait_weight *weight = &model->weights[i];
        if (weight->identity == identity && !is_state(model, weight)) {
            weight->is_set = false;
            model->is_supplied = false;
        }
    }
    contents *known = find_contents(model, identity);
    if (!known)
        return false;
    tdelete(known, &model->contents, compare_identities);
    free(known);
    return true;
}

void plait_weights_free(plait_model *model) {
    tdestroy(model->contents, free);
    for (int32_t i = 0; i < model->info.weight_count; i++)
        free(model->weights[i].own.data);
}
