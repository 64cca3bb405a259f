#include "graph/base/cache.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

enum { PRIVATE = 0700 };

/* Whoever may rename what is in a folder can put a folder of their own in the place of ours. A
 * umask of 002 is usual where each user has a group, so that group is trusted. */
static bool guards_its_entries(const struct stat *about) {
    mode_t others = S_IWOTH | (about->st_gid == getegid() ? 0 : S_IWGRP);
    return (about->st_uid == geteuid() || about->st_uid == 0) &&
           (!(about->st_mode & others) || (about->st_mode & S_ISVTX));
}

static bool is_ours_alone(const struct stat *about) {
    return S_ISDIR(about->st_mode) && about->st_uid == geteuid() &&
           !(about->st_mode & (S_IWGRP | S_IWOTH));
}

static plait_status make_folder(const char *path, plait_error *error) {
    if (plait_folder_make(path, PRIVATE, error) == PLAIT_OK)
        return PLAIT_OK;
    return plait_fail(error, PLAIT_SYSTEM, "%s: set cache_dir to a folder that you can write",
                      error->message);
}

static plait_status refuse(const char *path, plait_error *error) {
    return plait_fail(error, PLAIT_SYSTEM,
                      "the cache %s can be written by another user: set cache_dir to a private "
                      "folder, or to a new one",
                      path);
}

plait_status plait_cache_open(plait_arena *arena, const char *cache_dir, const char *name,
                              const char **folder, plait_error *error) {
    PLAIT_TRY(make_folder(cache_dir, error));
    /* A plan outlives a change of the working directory. */
    char absolute[PATH_MAX];
    struct stat about;
    if (!realpath(cache_dir, absolute) || stat(absolute, &about) != 0)
        return plait_fail(error, PLAIT_SYSTEM, "cannot open %s: %s", cache_dir, strerror(errno));
    if (!guards_its_entries(&about))
        return refuse(absolute, error);
    *folder = plait_arena_printf(arena, "%s/%s", absolute, name);
    PLAIT_TRY(make_folder(*folder, error));
    if (lstat(*folder, &about) != 0 || !is_ours_alone(&about))
        return refuse(*folder, error);
    if ((about.st_mode & (S_IRWXG | S_IRWXO)) && chmod(*folder, PRIVATE) != 0)
        return plait_fail(error, PLAIT_SYSTEM, "cannot make %s private: %s", *folder,
                          strerror(errno));
    return PLAIT_OK;
}

static uint64_t checksum(const char *path, plait_span contents) {
    const char *name = basename(path);
    return XXH3_64bits_withSeed(contents.data, contents.bytes, XXH3_64bits(name, strlen(name)));
}

plait_status plait_cache_write(const char *path, plait_span contents, plait_error *error) {
    uint64_t seal = checksum(path, contents);
    return plait_file_write(path, (plait_span[]){contents, {&seal, sizeof seal}}, 2, error);
}

bool plait_cache_read(plait_arena *arena, const char *path, plait_span *contents) {
    plait_span file;
    plait_error ignored;
    if (plait_file_map(path, &file, &ignored) != PLAIT_OK)
        return false;
    uint64_t seal;
    bool intact = file.bytes >= sizeof seal;
    if (intact) {
        size_t bytes = file.bytes - sizeof seal;
        *contents = (plait_span){plait_arena_copy(arena, file.data, bytes), bytes};
        memcpy(&seal, (const char *)file.data + bytes, sizeof seal);
        intact = seal == checksum(path, *contents);
    }
    plait_file_unmap(file);
    return intact;
}

bool plait_cache_is_intact(const char *path) {
    plait_arena *arena = plait_arena_create();
    plait_span contents;
    bool intact = plait_cache_read(arena, path, &contents);
    plait_arena_destroy(arena);
    return intact;
}
