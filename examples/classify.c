/* Runs the example model from C, and prints the class that it picks for each of a few images.
 *
 *   classify examples/classifier.plait [RANKS] */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <plait.h>

enum { IMAGES = 4, CHANNELS = 3, SIDE = 64, PLANE = SIDE * SIDE, CLASSES = 10 };

static void print_best(const float logits[CLASSES], int image) {
    int best = 0;
    for (int i = 1; i < CLASSES; i++)
        if (logits[i] > logits[best])
            best = i;
    printf("image %d: class %d, logit %.2f\n", image, best, logits[best]);
}

static plait_status classify(plait_model *model, plait_error *error) {
    /* A red, a green, a blue and a black image. */
    uint8_t pixels[IMAGES][CHANNELS][PLANE] = {0};
    for (int channel = 0; channel < CHANNELS; channel++)
        memset(pixels[channel][channel], UINT8_MAX, PLANE);

    float logits[IMAGES][CLASSES];
    plait_tensor input = {
        pixels, PLAIT_U8, 4, {IMAGES, CHANNELS, SIDE, SIDE}, {sizeof pixels[0], PLANE, SIDE, 1}};
    plait_tensor output = {logits, PLAIT_F32, 2, {IMAGES, CLASSES}, {CLASSES, 1}};
    plait_arguments arguments = {.inputs = &input, .input_count = 1};
    plait_status status = plait_model_run(model, &arguments, &output, error);
    for (int image = 0; status == PLAIT_OK && image < IMAGES; image++)
        print_best(logits[image], image);
    return status;
}

int main(int argc, char **argv) {
    if (argc < 2) {
        fprintf(stderr, "usage: classify MODEL [RANKS]\n");
        return EXIT_FAILURE;
    }
    plait_runtime *runtime = plait_runtime_create(NULL);
    plait_setting ranks = {"ranks", argc > 2 ? argv[2] : "1"};
    plait_model *model = NULL;
    plait_error error;
    plait_status status = plait_model_load(runtime, argv[1], &ranks, 1, &model, &error);
    if (status == PLAIT_OK)
        status = classify(model, &error);
    if (status != PLAIT_OK)
        fprintf(stderr, "classify: %s\n", error.message);
    plait_model_destroy(model);
    plait_runtime_destroy(runtime);
    return status == PLAIT_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
