#include "executor/objects.h"

#include <dlfcn.h>
#include <stdlib.h>

typedef struct plait_loaded_object {
    struct plait_loaded_object *next;
    plait_hash key;
    void *handle;
    int32_t users;
} loaded_object;

static bool has_key(const loaded_object *object, plait_hash key) {
    return object->key.low == key.low && object->key.high == key.high;
}

/* The object's handle, or NULL with an error. */
static void *acquire(plait_objects *objects, const plait_object *object, plait_error *error) {
    for (loaded_object *known = objects->first; known; known = known->next) {
        if (has_key(known, object->key)) {
            known->users++;
            return known->handle;
        }
    }
    /* Local, or the object's libraries would capture calls that PyTorch means for its own. */
    void *handle = dlopen(object->path, RTLD_NOW | RTLD_LOCAL);
    loaded_object *added = handle ? malloc(sizeof *added) : NULL;
    if (added) {
        *added = (loaded_object){objects->first, object->key, handle, 1};
        objects->first = added;
        return handle;
    }
    plait_error_set(error, PLAIT_SYSTEM, "cannot load compiled kernels: %s",
                    handle ? "out of memory" : dlerror());
    if (handle)
        dlclose(handle);
    return NULL;
}

static void release(plait_objects *objects, const plait_object *released, int32_t count) {
    for (loaded_object **link = &objects->first; *link;) {
        loaded_object *object = *link;
        for (int32_t i = 0; i < count; i++)
            object->users -= has_key(object, released[i].key);
        if (object->users > 0) {
            link = &object->next;
            continue;
        }
        *link = object->next;
        dlclose(object->handle);
        free(object);
    }
}

static plait_status find_kernels(const plait_program *program, int32_t object, void *handle,
                                 plait_kernel_function **kernels, plait_error *error) {
    for (int32_t i = 0; i < program->kernel_count; i++) {
        if (program->kernels[i].object != object)
            continue;
        kernels[i] = (plait_kernel_function *)dlsym(handle, program->kernels[i].symbol);
        if (!kernels[i])
            return plait_fail(error, PLAIT_SYSTEM, "cannot find a compiled kernel: %s", dlerror());
    }
    return PLAIT_OK;
}

plait_status plait_objects_load(plait_objects *objects, const plait_program *program,
                                plait_kernel_function **kernels, plait_error *error) {
    for (int32_t i = 0; i < program->object_count; i++) {
        void *handle = acquire(objects, &program->objects[i], error);
        if (handle && find_kernels(program, i, handle, kernels, error) == PLAIT_OK)
            continue;
        release(objects, program->objects, handle ? i + 1 : i);
        return PLAIT_SYSTEM;
    }
    return PLAIT_OK;
}

void plait_objects_unload(plait_objects *objects, const plait_program *program) {
    release(objects, program->objects, program->object_count);
}
