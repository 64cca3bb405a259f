#include "executor/residents.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "executor/affinity.h"

struct plait_resident {
    plait_hash name; /* first, so that the tree compares a resident as it does a name */
    plait_resident *next;
    void *data;
    int64_t bytes;
    bool committed;
    const void **users;
    size_t user_count;
    int32_t stamp_count;
    plait_weight_stamp stamps[]; /* of the recipe's inputs */
};

static int compare_names(const void *a, const void *b) {
    return memcmp(a, b, sizeof(plait_hash));
}

static plait_hash name_resident(const plait_recipe *recipe, const plait_weight_stamp *stamps) {
    plait_hash name = recipe->key;
    for (int32_t i = 0; i < recipe->routine.input_count; i++) {
        uint64_t words[] = {name.low, name.high, stamps[recipe->routine.inputs[i].port].identity};
        XXH128_hash_t hash = XXH3_128bits(words, sizeof words);
        name = (plait_hash){hash.low64, hash.high64};
    }
    return name;
}

static plait_resident *look_up(const plait_residents *store, plait_hash name) {
    plait_resident **node = tfind(&name, &store->tree, compare_names);
    return node ? *node : NULL;
}

/* The user's place in the list, or the length of the list. */
static size_t find_user(const plait_resident *resident, const void *user) {
    size_t at = 0;
    while (at < resident->user_count && resident->users[at] != user)
        at++;
    return at;
}

static bool add_user(plait_resident *resident, const void *user) {
    if (find_user(resident, user) < resident->user_count)
        return true;
    const void **users = reallocarray(resident->users, resident->user_count + 1, sizeof user);
    if (!users)
        return false;
    users[resident->user_count++] = user;
    resident->users = users;
    return true;
}

static void destroy_resident(plait_resident *resident) {
    plait_heap_free(resident->data, (size_t)resident->bytes);
    free(resident->users);
    free(resident);
}

static plait_resident *add_resident(plait_residents *store, plait_hash name, int32_t stamp_count,
                                    int64_t bytes) {
    plait_resident *resident =
        calloc(1, sizeof *resident + (size_t)stamp_count * sizeof(plait_weight_stamp));
    if (!resident)
        return NULL;
    resident->name = name;
    resident->bytes = bytes;
    resident->stamp_count = stamp_count;
    resident->data = plait_heap_alloc(&store->heap, (size_t)bytes);
    if (!resident->data || !tsearch(resident, &store->tree, compare_names)) {
        destroy_resident(resident);
        return NULL;
    }
    plait_memory_spread(store->placement, resident->data, bytes);
    resident->next = store->first;
    store->first = resident;
    store->bytes += bytes;
    return resident;
}

static void remove_unused(plait_residents *store) {
    for (plait_resident **link = &store->first; *link;) {
        plait_resident *resident = *link;
        if (resident->user_count > 0) {
            link = &resident->next;
            continue;
        }
        *link = resident->next;
        tdelete(resident, &store->tree, compare_names);
        store->bytes -= resident->bytes;
        store->generation++;
        destroy_resident(resident);
    }
    if (!store->first)
        plait_heap_trim(&store->heap);
}

void *plait_residents_find(plait_residents *store, const plait_recipe *recipe,
                           const plait_weight_stamp *stamps, const void *user) {
    plait_resident *resident = look_up(store, name_resident(recipe, stamps));
    if (!resident || !resident->committed)
        return NULL;
    for (int32_t i = 0; i < resident->stamp_count; i++)
        if (resident->stamps[i].epoch != stamps[recipe->routine.inputs[i].port].epoch)
            return NULL;
    return add_user(resident, user) ? resident->data : NULL;
}

plait_resident *plait_residents_begin(plait_residents *store, const plait_recipe *recipe,
                                      const plait_weight_stamp *stamps, int64_t bytes,
                                      const void *user) {
    plait_hash name = name_resident(recipe, stamps);
    plait_resident *resident = look_up(store, name);
    if (!resident)
        resident = add_resident(store, name, recipe->routine.input_count, bytes);
    if (!resident || !add_user(resident, user))
        return NULL;
    store->generation++;
    resident->committed = false;
    for (int32_t i = 0; i < resident->stamp_count; i++)
        resident->stamps[i] = stamps[recipe->routine.inputs[i].port];
    return resident;
}

void *plait_resident_data(const plait_resident *resident) {
    return resident->data;
}

void plait_resident_commit(plait_resident *resident) {
    resident->committed = true;
}

void plait_residents_forget(plait_residents *store, uint64_t identity) {
    for (plait_resident *resident = store->first; resident; resident = resident->next)
        for (int32_t i = 0; i < resident->stamp_count; i++)
            if (resident->stamps[i].identity == identity)
                resident->user_count = 0;
    remove_unused(store);
}

void plait_residents_leave(plait_residents *store, const void *user) {
    for (plait_resident *resident = store->first; resident; resident = resident->next) {
        size_t at = find_user(resident, user);
        if (at < resident->user_count)
            resident->users[at] = resident->users[--resident->user_count];
    }
    remove_unused(store);
}
