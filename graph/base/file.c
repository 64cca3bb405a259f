#include "graph/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

static plait_status refused(plait_error *error, const char *verb, const char *path, int cause) {
    return plait_fail(error, PLAIT_SYSTEM, "cannot %s %s: %s", verb, path, strerror(cause));
}

static plait_status map_open_file(int file, const char *path, plait_span *contents,
                                  plait_error *error) {
    struct stat status;
    if (fstat(file, &status) != 0)
        return refused(error, "read", path, errno);
    if (!S_ISREG(status.st_mode))
        return plait_fail(error, PLAIT_INVALID, "cannot read %s: it is not a regular file", path);
    size_t bytes = (size_t)status.st_size;
    const void *data = bytes ? mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, file, 0) : "";
    if (data == MAP_FAILED)
        return refused(error, "map", path, errno);
    *contents = (plait_span){data, bytes};
    return PLAIT_OK;
}

plait_status plait_file_map_and_hold(const char *path, plait_span *contents, int *file,
                                     plait_error *error) {
    /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
    *file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (*file < 0)
        return refused(error, "read", path, errno);
    plait_status status = map_open_file(*file, path, contents, error);
    if (status != PLAIT_OK)
        close(*file);
    return status;
}

plait_status plait_file_map(const char *path, plait_span *contents, plait_error *error) {
    int file;
    PLAIT_TRY(plait_file_map_and_hold(path, contents, &file, error));
    close(file);
    return PLAIT_OK;
}

void plait_file_unmap(plait_span contents) {
    if (contents.bytes)
        munmap((void *)contents.data, contents.bytes);
}

/* Writes and closes the stream. Returns 0 or the cause of the failure. */
static int write_parts(FILE *stream, const plait_span *parts, size_t part_count) {
    bool written = true;
    for (size_t i = 0; written && i < part_count; i++)
        written = !parts[i].bytes || fwrite(parts[i].data, parts[i].bytes, 1, stream) == 1;
    int cause = written ? 0 : errno;
    return fclose(stream) != 0 && written ? errno : cause;
}

plait_status plait_file_write(const char *path, const plait_span *parts, size_t part_count,
                              plait_error *error) {
    /* Not mkstemp, whose file would ignore the umask. */
    uint64_t unique;
    if (getrandom(&unique, sizeof unique, 0) < 0)
        return refused(error, "write", path, errno);
    const char *slash = strrchr(path, '/');
    char draft[PATH_MAX];
    if (snprintf(draft, sizeof draft, "%.*s.plait-%016" PRIx64, slash ? (int)(slash + 1 - path) : 0,
                 path, unique) >= (int)sizeof draft)
        return refused(error, "write", path, ENAMETOOLONG);

    FILE *stream = fopen(draft, "wxe");
    if (!stream)
        return refused(error, "write", path, errno);
    int cause = write_parts(stream, parts, part_count);
    if (!cause && rename(draft, path) != 0)
        cause = errno;
    if (!cause)
        return PLAIT_OK;
    unlink(draft);
    return refused(error, "write", path, cause);
}

plait_status plait_folder_make(const char *path, unsigned mode, plait_error *error) {
    char prefix[PATH_MAX];
    size_t length = strlen(path);
    if (length >= sizeof prefix)
        return refused(error, "make the folder", path, ENAMETOOLONG);
    for (size_t end = 1; end <= length; end++) {
        if (end < length && path[end] != '/')
            continue;
        memcpy(prefix, path, end);
        prefix[end] = '\0';
        if (mkdir(prefix, mode) != 0 && errno != EEXIST)
            return refused(error, "make the folder", path, errno);
    }
    struct stat status;
    if (stat(path, &status) != 0)
        return refused(error, "make the folder", path, errno);
    return S_ISDIR(status.st_mode) ? PLAIT_OK : refused(error, "make the folder", path, ENOTDIR);
}
