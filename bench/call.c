/* Prints the median seconds of a call from C on zeros, for bench/calls.py.
 *
 * Usage: call MODEL SIZE SECONDS [guards]. Each symbolic size of an input is SIZE. With `guards`,
 * a call only checks its arguments and describes its outputs. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "plait.h"

enum { BATCHES = 15, WIDEST_ELEMENT_BYTES = 8 };

static void check(plait_status status, const plait_error *error) {
    if (status != PLAIT_OK) {
        (void)fprintf(stderr, "%s\n", error->message);
        exit(1);
    }
}

static void *zeros(size_t count, size_t item_bytes) {
    void *memory = calloc(count + 1, item_bytes);
    if (!memory) {
        perror("call");
        exit(1);
    }
    return memory;
}

static void allocate(plait_tensor *tensor) {
    size_t count = 1;
    for (int32_t d = 0; d < tensor->dims; d++)
        count *= (size_t)tensor->shape[d];
    tensor->data = zeros(count, WIDEST_ELEMENT_BYTES);
}

static plait_tensor make_input(const plait_tensor_info *info, int64_t size) {
    plait_tensor input = {.dtype = info->dtype, .dims = info->dims};
    int64_t stride = 1;
    for (int32_t d = info->dims - 1; d >= 0; d--) {
        input.shape[d] = info->shape[d] < 0 ? size : info->shape[d];
        input.strides[d] = stride;
        stride *= input.shape[d];
    }
    allocate(&input);
    return input;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double time_calls(plait_model *model, const plait_arguments *arguments,
                         plait_tensor *outputs, bool runs, int64_t count) {
    plait_error error;
    double start = now();
    for (int64_t i = 0; i < count; i++)
        check(runs ? plait_model_run(model, arguments, outputs, &error)
                   : plait_model_shape_outputs(model, arguments, outputs, &error),
              &error);
    return (now() - start) / (double)count;
}

static int compare(const void *a, const void *b) {
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

static double measure(plait_model *model, const plait_arguments *arguments, plait_tensor *outputs,
                      bool runs, double seconds) {
    time_calls(model, arguments, outputs, runs, 2); /* the first compiles */
    int64_t count =
        1 + (int64_t)(seconds / BATCHES / time_calls(model, arguments, outputs, runs, 2));
    double times[BATCHES];
    for (int i = 0; i < BATCHES; i++)
        times[i] = time_calls(model, arguments, outputs, runs, count);
    qsort(times, BATCHES, sizeof *times, compare);
    return times[BATCHES / 2];
}

static void free_tensors(plait_tensor *tensors, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        free(tensors[i].data);
    free(tensors);
}

int main(int count, char **words) {
    if (count != 4 && count != 5) {
        (void)fputs("usage: call MODEL SIZE SECONDS [guards]\n", stderr);
        return 2;
    }
    plait_error error;
    plait_runtime *runtime = plait_runtime_create(NULL);
    plait_model *model;
    check(plait_model_load(runtime, words[1], NULL, 0, &model, &error), &error);
    const plait_model_info *info = plait_model_describe(model);

    plait_tensor *inputs = zeros((size_t)info->input_count, sizeof *inputs);
    for (int32_t i = 0; i < info->input_count; i++)
        inputs[i] = make_input(&info->inputs[i], strtol(words[2], NULL, 0));
    plait_arguments arguments = {.inputs = inputs, .input_count = info->input_count};
    plait_tensor *outputs = zeros((size_t)info->output_count, sizeof *outputs);
    check(plait_model_shape_outputs(model, &arguments, outputs, &error), &error);
    for (int32_t i = 0; i < info->output_count && count == 4; i++)
        allocate(&outputs[i]);

    printf("%g\n", measure(model, &arguments, outputs, count == 4, strtod(words[3], NULL)));
    free_tensors(inputs, info->input_count);
    free_tensors(outputs, info->output_count);
    plait_model_destroy(model);
    plait_runtime_destroy(runtime);
}
