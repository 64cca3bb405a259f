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

/* The link that points to the object, or the NULL one at the end of the list. */
static loaded_object **find(plait_objects *objects, plait_hash key) {
    loaded_object **link = &objects->first;
    while (*link && !has_key(*link, key))
        link = &(*link)->next;
    return link;
}

static plait_status acquire(plait_objects *objects, const plait_object *object,
                            plait_error *error) {
    loaded_object **link = find(objects, object->key);
    if (*link) {
        (*link)->users++;
        return PLAIT_OK;
    }
    /* Local, or the object's OpenBLAS would capture calls that PyTorch means for its own BLAS. */
    void *handle = dlopen(object->path, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return plait_fail(error, PLAIT_SYSTEM, "cannot load compiled kernels: %s", dlerror());
    *link = malloc(sizeof **link);
    if (!*link) {
        dlclose(handle);
        return plait_fail(error, PLAIT_SYSTEM, "out of memory while loading %s", object->path);
    }
    **link = (loaded_object){.key = object->key, .handle = handle, .users = 1};
    return PLAIT_OK;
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

static plait_status find_kernels(plait_objects *objects, const plait_program *program,
                                 plait_kernel_function **kernels, plait_error *error) {
    for (int32_t i = 0; i < program->kernel_count; i++) {
        const plait_kernel *kernel = &program->kernels[i];
        const loaded_object *object = *find(objects, program->objects[kernel->object].key);
        kernels[i] = (plait_kernel_function *)dlsym(object->handle, kernel->symbol);
        if (!kernels[i])
            return plait_fail(error, PLAIT_SYSTEM, "cannot find a compiled kernel: %s", dlerror());
    }
    return PLAIT_OK;
}

plait_status plait_objects_load(plait_objects *objects, const plait_program *program,
                                plait_kernel_function **kernels, plait_error *error) {
    int32_t acquired = 0;
    while (acquired < program->object_count &&
           acquire(objects, &program->objects[acquired], error) == PLAIT_OK)
        acquired++;
    if (acquired == program->object_count &&
        find_kernels(objects, program, kernels, error) == PLAIT_OK)
        return PLAIT_OK;
    release(objects, program->objects, acquired);
    return error->status;
}

void plait_objects_unload(plait_objects *objects, const plait_program *program) {
    release(objects, program->objects, program->object_count);
}
