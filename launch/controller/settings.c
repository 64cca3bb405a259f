#include "launch/controller/settings.h"

#include "launch/controller/result.h"

plait_status plait_settings_apply(plait_arena *arena, const plait_setting *settings, int32_t count,
                                  plait_options *options, plait_error *error) {
    PLAIT_TRY(plait_options_init(options, arena, error));
    for (int32_t i = 0; i < count; i++)
        PLAIT_TRY(plait_options_set(options, settings[i].key, settings[i].value, error));
    return PLAIT_OK;
}

static plait_status read_setting(plait_arena *arena, const plait_setting *settings, int32_t count,
                                 const char *key, char **value, plait_error *error) {
    plait_options options;
    const char *text;
    PLAIT_TRY(plait_settings_apply(arena, settings, count, &options, error));
    PLAIT_TRY(plait_options_get(&options, key, &text, error));
    return plait_result_text(text, value, error);
}

plait_status plait_settings_read(const plait_setting *settings, int32_t setting_count,
                                 const char *key, char **value, plait_error *error) {
    plait_arena *arena = plait_arena_create();
    plait_status status = read_setting(arena, settings, setting_count, key, value, error);
    plait_arena_destroy(arena);
    return status;
}
