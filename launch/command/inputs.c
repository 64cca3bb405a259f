#include "launch/command/inputs.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launch/controller/model.h"
#include "launch/npy.h"

/* The model's tensor inputs and then its scalars, and the text that each was given. */
typedef struct parameters {
    const char **names;
    const char **values;
    int32_t count;
    const char *list; /* of the names */
} parameters;

static parameters list_parameters(plait_arena *arena, const plait_model *model) {
    const plait_model_info *info = &model->info;
    int32_t count = info->input_count + info->scalar_count;
    const char **names = PLAIT_NEW(arena, const char *, count);
    plait_text list = {.arena = arena};
    for (int32_t i = 0; i < count; i++) {
        names[i] = i < info->input_count ? info->inputs[i].name
                                         : model->file.capture->scalars[i - info->input_count].name;
        plait_text_printf(&list, "%s%s", i ? ", " : "", names[i]);
    }
    return (parameters){names, PLAIT_NEW(arena, const char *, count), count,
                        count ? plait_text_string(&list) : "none"};
}

/* The parameter that `word` names before an equals sign, or -1. */
static int32_t find_named(const parameters *all, const char *word) {
    for (int32_t i = 0; i < all->count; i++) {
        size_t length = strlen(all->names[i]);
        if (strncmp(word, all->names[i], length) == 0 && word[length] == '=')
            return i;
    }
    return -1;
}

static plait_status assign(const parameters *all, const char *const *words, int32_t word_count,
                           plait_error *error) {
    for (int32_t i = 0; i < word_count; i++) {
        int32_t named = find_named(all, words[i]);
        if (named >= 0 && all->values[named])
            return plait_fail(error, PLAIT_INVALID, "input %s is given twice", all->names[named]);
        if (named >= 0)
            all->values[named] = words[i] + strlen(all->names[named]) + 1;
        else if (strchr(words[i], '=') && access(words[i], F_OK) != 0)
            return plait_fail(error, PLAIT_INVALID, "'%s' names no file and no input; inputs: %s",
                              words[i], all->list);
    }
    for (int32_t i = 0, next = 0; i < word_count; i++) {
        if (find_named(all, words[i]) >= 0)
            continue;
        while (next < all->count && all->values[next])
            next++;
        if (next == all->count)
            return plait_fail(error, PLAIT_INVALID, "'%s' is one input too many; inputs: %s",
                              words[i], all->list);
        all->values[next] = words[i];
    }
    return PLAIT_OK;
}

static plait_status read_integer(const char *text, int64_t *value, plait_error *error) {
    char *end;
    errno = 0;
    *value = strtoll(text, &end, 10);
    if (end == text || *end || errno)
        return plait_fail(error, PLAIT_INVALID, "'%s' is not an integer", text);
    return PLAIT_OK;
}

plait_status plait_inputs_read(plait_arena *arena, const plait_model *model,
                               const char *const *words, int32_t word_count,
                               plait_arguments *arguments, plait_error *error) {
    int32_t tensor_count = model->info.input_count;
    plait_tensor *tensors = PLAIT_NEW(arena, plait_tensor, tensor_count);
    int64_t *scalars = PLAIT_NEW(arena, int64_t, model->info.scalar_count);
    *arguments = (plait_arguments){tensors, 0, scalars, model->info.scalar_count};
    parameters all = list_parameters(arena, model);
    PLAIT_TRY(assign(&all, words, word_count, error));
    for (int32_t i = 0; i < all.count; i++) {
        if (!all.values[i])
            return plait_fail(error, PLAIT_INVALID, "input %s is missing; inputs: %s", all.names[i],
                              all.list);
        plait_status status = i < tensor_count
                                  ? plait_npy_read(all.values[i], &tensors[i], error)
                                  : read_integer(all.values[i], &scalars[i - tensor_count], error);
        if (status != PLAIT_OK)
            return plait_error_wrap(error, "input %s", all.names[i]);
        arguments->input_count += i < tensor_count;
    }
    return PLAIT_OK;
}

void plait_inputs_free(const plait_arguments *arguments) {
    for (int32_t i = 0; i < arguments->input_count; i++)
        free(arguments->inputs[i].data);
}
