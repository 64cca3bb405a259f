/* Plait's C API: load a captured model, and run it in this process or across ranks.
 *
 * Every function may be called from any thread. Calls that share a runtime take turns.
 * Arguments are borrowed for the call, unless a comment says otherwise. A function that fails fills
 * in `error`, and leaves nothing to free. Destroying or freeing NULL does nothing. */
#ifndef PLAIT_H
#define PLAIT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "plait/types.h"

#ifdef __cplusplus
extern "C" {
#endif

#define PLAIT_API __attribute__((visibility("default")))
#define PLAIT_FALLIBLE PLAIT_API PLAIT_MUST_CHECK plait_status

/* "0.1.0" */
PLAIT_API const char *plait_version(void);

/* "float32", as PyTorch and NumPy spell it. */
PLAIT_API const char *plait_dtype_name(plait_dtype dtype);

/* Frees a result that is said to be the caller's. */
PLAIT_API void plait_free(void *memory);

/* ---- Options ---- */

/* One option, such as {"ranks", "4"}. Settings override PLAIT_* variables, which override the
 * defaults. An unknown key is an error. */
typedef struct plait_setting {
    const char *key;
    const char *value;
} plait_setting;

/* Validates the settings, and gives the value that option `key` has under them, as text that is the
 * caller's. A switch such as `strict` reads "1" or "0". */
PLAIT_FALLIBLE plait_settings_read(const plait_setting *settings, int32_t setting_count,
                                   const char *key, char **value, plait_error *error);

/* ---- The runtime ---- */

/* What models share: the threads of this process, jobs of ranks, and copies of weights. One is
 * enough for a process. Threads and ranks start when a model first needs them. A forked child may
 * go on using the runtime, and starts ranks of its own. */
typedef struct plait_runtime plait_runtime;

/* `executable` is the `plait` command that ranks run. NULL means the one beside the library or
 * program that holds this code, or else in ../bin from there. Returns NULL if out of memory. */
PLAIT_API plait_runtime *plait_runtime_create(const char *executable);

/* Stops the ranks. Models may be destroyed later, but not used. A process that ends without this
 * call leaves nothing behind either. */
PLAIT_API void plait_runtime_destroy(plait_runtime *runtime);

/* Has the call that is under way, if there is one, fail with PLAIT_INTERRUPTED as soon as it can,
 * which is between two kernels. The model stays usable. A signal handler may call this. */
PLAIT_API void plait_runtime_interrupt(plait_runtime *runtime);

/* For a program that forks while another thread may be in a call, whose half-done work the child
 * would inherit. The first waits for that call and holds back all others. The thread that paused
 * then forks, and resumes in the parent only. */
PLAIT_API void plait_runtime_pause(plait_runtime *runtime);
PLAIT_API void plait_runtime_resume(plait_runtime *runtime);

/* For a process that also uses OpenMP, whose threads would fight Plait's own for the cores: has
 * models in this process run on the calling thread's OpenMP team, whenever that has as many threads
 * as the model does. `path` is a loaded library that links OpenMP, or NULL for the program. Returns
 * whether OpenMP was found. A forked child always uses threads of its own. */
PLAIT_API bool plait_runtime_share_openmp(plait_runtime *runtime, const char *path);

typedef struct plait_rank_stats {
    int64_t pid;
    const char *host;
    const int32_t *cpus; /* the system's numbers of the CPUs that its threads run on */
    int32_t cpu_count;
    int64_t kernels_run;
    int64_t bytes_sent;   /* to other ranks */
    int64_t weight_bytes; /* of the copies of weights that it holds now */
} plait_rank_stats;

typedef struct plait_stats {
    int64_t compiles;      /* plans made, whether or not their kernels were in the cache */
    int64_t cache_hits;    /* those among them that needed no C compiler */
    int64_t invalidations; /* times that executors confirmed dropping a stale plan or weights */
    /* Where the latest run took place: a job's ranks, or this process alone. */
    const plait_rank_stats *ranks;
    int32_t rank_count;
} plait_stats;

/* Counts since the runtime was made. The result is the caller's, in one allocation. */
PLAIT_FALLIBLE plait_runtime_stats(plait_runtime *runtime, plait_stats **stats, plait_error *error);

/* ---- Captured graphs: the msgpack bytes that docs/model-file.md describes ---- */

/* The ATen ops that Plait lowers, as "add.Tensor", for `index` from 0 until this gives NULL. */
PLAIT_API const char *plait_operator_name(int32_t index);

/* Cuts a captured graph around the ops that Plait lacks. `segments` is the caller's, and has for
 * each node the number of its segment, or -1 for such an op. If `strict`, that is an error. */
PLAIT_FALLIBLE plait_captured_segment(const void *captured, size_t captured_bytes, bool strict,
                                      int32_t **segments, int32_t *node_count, plait_error *error);

/* Writes a model file, whole or not at all. `weights` are in the order of the model's weights. */
PLAIT_FALLIBLE plait_captured_save(const void *captured, size_t captured_bytes,
                                   const plait_tensor *weights, int32_t weight_count,
                                   const char *path, plait_error *error);

/* ---- Models ---- */

typedef struct plait_model plait_model;

/* A model with the weights of its file. */
PLAIT_FALLIBLE plait_model_load(plait_runtime *runtime, const char *path,
                                const plait_setting *settings, int32_t setting_count,
                                plait_model **model, plait_error *error);

/* A model whose weights the caller sets before the first run. */
PLAIT_FALLIBLE plait_model_create(plait_runtime *runtime, const void *captured,
                                  size_t captured_bytes, const plait_setting *settings,
                                  int32_t setting_count, plait_model **model, plait_error *error);

/* Frees the model's plans, and the copies of weights that no other model uses, on every rank. */
PLAIT_API void plait_model_destroy(plait_model *model);

/* For a caller with guards of its own, when one fails: has the executors confirm that they will not
 * run the model's plan. A later run of the model makes the plan valid again. */
PLAIT_FALLIBLE plait_model_invalidate(plait_model *model, plait_error *error);

typedef struct plait_tensor_info {
    const char *name;
    plait_dtype dtype;
    int32_t dims;
    int64_t shape[PLAIT_MAX_DIMS]; /* -1 where the size depends on the call */
} plait_tensor_info;

/* Each list is in the order of the captured graph. State counts among the weights. An output that
 * overwrites an input or state is not listed: a run writes it where it belongs. */
typedef struct plait_model_info {
    const plait_tensor_info *inputs;
    const plait_tensor_info *weights;
    const plait_tensor_info *outputs;
    int32_t input_count;
    int32_t weight_count;
    int32_t output_count;
    int32_t scalar_count;  /* integer arguments */
    const void *signature; /* how Python calls the model; opaque to C */
    size_t signature_bytes;
} plait_model_info;

/* Valid as long as the model. */
PLAIT_API const plait_model_info *plait_model_describe(const plait_model *model);

/* ---- Weights ---- */

/* The epoch of a weight whose changes the caller cannot see. If Plait holds a copy of such a
 * weight, it hashes the weight on every run. */
enum { PLAIT_EPOCH_UNWATCHED = 0 };

/* Points weight number `index` at memory that must be valid during each later run. Call this again
 * only when the tensor, its address or its contents change.
 *
 * `identity` is the caller's name for this tensor, below 2^63; another view of the same memory
 * needs another. Copies are kept by identity, so models share them, and going back to an earlier
 * tensor costs little. `epoch` must differ whenever the contents may: they are then hashed, and
 * copies are made again only if the hash differs. State is copied at once, and not read again. */
PLAIT_FALLIBLE plait_model_set_weight(plait_model *model, int32_t index, const plait_tensor *weight,
                                      uint64_t identity, uint64_t epoch, plait_error *error);

/* Says that a tensor is gone. Its copies are freed on every rank, and a model that still has it as
 * a weight refuses to run until another is set. This never waits for a run, so a finalizer may call
 * it: if one is under way, the copies are freed before the next. */
PLAIT_API void plait_runtime_forget_weight(plait_runtime *runtime, uint64_t identity);

/* ---- Running ---- */

typedef struct plait_arguments {
    const plait_tensor *inputs; /* with any strides */
    int32_t input_count;
    const int64_t *scalars;
    int32_t scalar_count;
} plait_arguments;

/* Checks the arguments, and describes each of the model's outputs, whose `data` the caller then
 * allocates. The layouts have no gaps. Only the arguments' layouts are read. */
PLAIT_FALLIBLE plait_model_shape_outputs(plait_model *model, const plait_arguments *arguments,
                                         plait_tensor *outputs, plait_error *error);

/* Runs the model, compiling first if it has no plan for such sizes. `outputs` have the shapes that
 * `plait_model_shape_outputs` gives, and overlap nothing; other strides than those cost a copy.
 * After a failure they hold no result, and inputs and state are as they were, apart from any that
 * the error names: what is only updated by index, as a cache is, changes in place. After PLAIT_RANK
 * the next call starts the ranks again, if Plait started them. */
PLAIT_FALLIBLE plait_model_run(plait_model *model, const plait_arguments *arguments,
                               const plait_tensor *outputs, plait_error *error);

/* Gives a loaded model the state that it had at first, as before another text is generated. */
PLAIT_FALLIBLE plait_model_reset(plait_model *model, plait_error *error);

/* A few lines on the plan for these arguments, which are the caller's. With NULL `arguments`, the
 * plan is for the sizes that the model was captured with. */
PLAIT_FALLIBLE plait_model_explain(plait_model *model, const plait_arguments *arguments,
                                   char **summary, plait_error *error);

#ifdef __cplusplus
}
#endif

#endif
