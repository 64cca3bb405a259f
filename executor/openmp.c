#include "executor/openmp.h"

#include <dlfcn.h>

#include "executor/pages.h"

typedef int query(void);
/* GCC's entry point, which LLVM's and Intel's libraries have too. */
typedef void parallel_region(void (*body)(void *), void *argument, unsigned threads,
                             unsigned flags);

/* It reads as zeros after a fork. */
struct plait_openmp {
    bool is_unforked;
    bool is_found;
    parallel_region *parallel;
    query *usual_threads, *team_threads, *thread_number;
};

typedef struct region {
    const plait_openmp *openmp;
    int32_t threads;
    plait_task *task;
    void *context;
    bool has_run;
} region;

plait_openmp *plait_openmp_create(void) {
    plait_openmp *openmp = plait_pages_map_unforked(sizeof *openmp);
    if (openmp)
        openmp->is_unforked = true;
    return openmp;
}

void plait_openmp_destroy(plait_openmp *openmp) {
    plait_pages_unmap(openmp, sizeof *openmp);
}

/* As the dynamic linker does: a preloaded library comes before the object's own. */
static void *look_up(void *object, const char *name) {
    void *global = dlsym(RTLD_DEFAULT, name);
    return global ? global : dlsym(object, name);
}

bool plait_openmp_find(plait_openmp *openmp, const char *path) {
    /* It is never closed, so the functions stay. */
    void *object = openmp->is_unforked ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!object)
        return false;
    openmp->parallel = (parallel_region *)look_up(object, "GOMP_parallel");
    openmp->usual_threads = (query *)look_up(object, "omp_get_max_threads");
    openmp->team_threads = (query *)look_up(object, "omp_get_num_threads");
    openmp->thread_number = (query *)look_up(object, "omp_get_thread_num");
    openmp->is_found =
        openmp->parallel && openmp->usual_threads && openmp->team_threads && openmp->thread_number;
    return openmp->is_found;
}

static void enter(void *argument) {
    region *shared = argument;
    /* A nested region, or one under OMP_THREAD_LIMIT, gets fewer threads than it asks for. */
    if (shared->openmp->team_threads() != shared->threads)
        return;
    int32_t thread = shared->openmp->thread_number();
    shared->task(shared->context, thread);
    if (thread == 0)
        shared->has_run = true;
}

bool plait_openmp_run(const plait_openmp *openmp, int32_t threads, plait_task *task,
                      void *context) {
    /* A team of another size would have OpenMP end and start threads at every turn. */
    if (!openmp->is_found || openmp->usual_threads() != threads)
        return false;
    region shared = {openmp, threads, task, context, false};
    openmp->parallel(enter, &shared, (unsigned)threads, 0);
    return shared.has_run;
}
