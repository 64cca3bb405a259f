/* Continues a text with a model file from plait.export_decoder. Tokens are numbers, in and out.
 *
 * Usage: generate MODEL COUNT TOKEN... */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "plait.h"

static void check(plait_status status, const plait_error *error) {
    if (status != PLAIT_OK) {
        (void)fprintf(stderr, "%s\n", error->message);
        exit(1);
    }
}

static void *allocate(int64_t count, size_t item_bytes) {
    void *memory = calloc((size_t)count, item_bytes);
    if (!memory) {
        perror("generate");
        exit(1);
    }
    return memory;
}

static int64_t find_likeliest(const plait_tensor *logits) {
    const float *values = logits->data;
    int64_t best = 0;
    for (int64_t token = 1; token < logits->shape[1]; token++)
        best = values[token] > values[best] ? token : best;
    return best;
}

int main(int count, char **words) {
    if (count < 4) {
        (void)fputs("usage: generate MODEL COUNT TOKEN...\n", stderr);
        return 2;
    }
    int64_t length = count - 3, *tokens = allocate(length, sizeof *tokens);
    for (int64_t i = 0; i < length; i++)
        tokens[i] = strtoll(words[3 + i], NULL, 10);

    plait_error error;
    plait_runtime *runtime = plait_runtime_create(NULL);
    plait_model *model;
    check(plait_model_load(runtime, words[1], NULL, 0, &model, &error), &error);
    plait_tensor input = {tokens, PLAIT_I64, 2, {1, length}, {length, 1}}, logits;
    plait_arguments arguments = {.inputs = &input, .input_count = 1};
    check(plait_model_shape_outputs(model, &arguments, &logits, &error), &error);
    logits.data = allocate(logits.shape[1], sizeof(float));

    /* The model keeps what it has seen, so each later call gets only the newest token. */
    for (int64_t left = strtoll(words[2], NULL, 10); left > 0; left--) {
        check(plait_model_run(model, &arguments, &logits, &error), &error);
        tokens[0] = find_likeliest(&logits);
        input.shape[1] = 1;
        printf("%" PRId64 "\n", tokens[0]);
    }
    free(logits.data);
    free(tokens);
    plait_model_destroy(model);
    plait_runtime_destroy(runtime);
}
