// The C interface of the kiln shader compiler. cbindgen generates this file; do not edit it.
//
// Strings are UTF-8 and end in a zero byte. An array may be NULL if its count is zero. Nothing that a call is given is used
// after it returns. A `message` may be NULL; otherwise it is always set, and holds the cause if the call fails.

#ifndef KILN_H
#define KILN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum KilnStatus {
  KILN_STATUS_OK,
  // The call is wrong: a missing pointer, an unknown target, an index past the end.
  KILN_STATUS_ARGUMENT,
  // A file could not be read.
  KILN_STATUS_IO,
  // A front end rejected the source text.
  KILN_STATUS_SOURCE,
  // The input breaks its format's rules.
  KILN_STATUS_INVALID,
  // The input is valid, but kiln or the target lacks a feature that it uses.
  KILN_STATUS_UNSUPPORTED,
  // The input passes one of the documented limits.
  KILN_STATUS_LIMIT,
  // A fault in kiln.
  KILN_STATUS_INTERNAL,
  KILN_STATUS_CANCELLED,
  KILN_STATUS_NOT_FOUND,
} KilnStatus;

// Several threads may compile with one at once.
typedef struct KilnCompiler KilnCompiler;

// It owns all that its shaders point to.
typedef struct KilnPack KilnPack;

// It owns all that its shaders, failures and warnings point to, and may outlive its compiler.
typedef struct KilnResults KilnResults;

// Bytes for the caller to give to `kiln_buffer_free`. Unless `data` is NULL, a zero byte follows them.
typedef struct KilnBuffer {
  char *data;
  size_t size;
} KilnBuffer;

// All zeros give the defaults.
typedef struct KilnOptions {
  // Names as `kiln targets` lists them. With none, `gfx1030`.
  const char *const *targets;
  size_t target_count;
  // Each is `NAME` or `NAME=VALUE`.
  const char *const *defines;
  size_t define_count;
  const char *const *include_folders;
  size_t include_folder_count;
  // The function that HLSL starts in, or the one entry point to take from SPIR-V and WGSL. May be NULL.
  const char *entry;
  // The path of the `kiln` command. With it glslang and naga run in other processes, so that a source which crashes
  // or hangs them is an ordinary failure. May be NULL.
  const char *front_end_program;
  // 32 or 64 where the chip has both, or 0 to let kiln choose.
  uint32_t wave_size;
  // 0 takes one for each core. With 1, all work is done on the calling thread.
  uint32_t threads;
  // Compiles identical pipelines of a batch each time.
  bool no_reuse;
  // As `-O`: 2 or 3, which searches for faster code. 0 is 2.
  uint8_t level;
} KilnOptions;

// SPIR-V or source text in memory.
typedef struct KilnFile {
  // It gives the language and the stage, as in `sky.frag`, `sky.vert.spv` or `blur.wgsl`.
  const char *name;
  const void *data;
  size_t size;
} KilnFile;

// Files whose stages are linked.
typedef struct KilnJob {
  const char *name;
  const struct KilnFile *files;
  size_t file_count;
} KilnJob;

// Gets the number of finished jobs after each, on any thread but on one at a time. Returning false cancels the rest.
// It must not throw, and must not compile.
typedef bool (*KilnProgress)(void *user_data, size_t done);

// Bytes that belong to something else.
typedef struct KilnBytes {
  const uint8_t *data;
  size_t size;
} KilnBytes;

// The figures of one shader. Sizes are in bytes.
typedef struct KilnStatistics {
  uint32_t wave_size;
  // Waits and no-ops count; padding and constant data do not, here or in `code_size`.
  uint32_t instructions;
  uint32_t code_size;
  // As allocated, after rounding to the granule.
  uint32_t vgprs;
  uint32_t sgprs;
  uint32_t spilled_vgprs;
  uint32_t spilled_sgprs;
  uint32_t lds;
  // For a whole wave.
  uint32_t scratch;
  // Per SIMD.
  uint32_t waves;
  uint32_t latency;
  uint32_t inv_throughput;
  uint32_t valu;
  uint32_t salu;
  uint32_t vmem;
  uint32_t smem;
  uint32_t copies;
  uint32_t branches;
  uint32_t used_vgprs;
  uint32_t used_sgprs;
  uint32_t loops;
  uint32_t vmem_clauses;
  uint32_t smem_clauses;
  // This and the next three are AGX's: `docs/agx.md` explains them, and what the other figures mean there.
  uint32_t preamble_instructions;
  uint32_t fills;
  uint32_t fscib;
  uint32_t ic;
  uint32_t workgroup_size[3];
  // XXH3 of the code.
  uint64_t hash;
} KilnStatistics;

typedef struct KilnPackedShader {
  struct KilnBytes name;
  struct KilnBytes stage;
  struct KilnBytes target;
  struct KilnBytes code;
  struct KilnBytes elf;
  struct KilnBytes spirv;
  // Where two stages run as one program, the first one's module.
  struct KilnBytes merged_spirv;
  struct KilnBytes reflection_json;
  struct KilnStatistics statistics;
} KilnPackedShader;

typedef struct KilnShader {
  const char *name;
  const char *stage;
  const char *target;
  // The instructions, their padding and the constant data.
  struct KilnBytes code;
  struct KilnStatistics statistics;
} KilnShader;

typedef struct KilnFailure {
  // The pipeline's.
  const char *name;
  enum KilnStatus status;
  const char *message;
} KilnFailure;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// As in `0.1.0`.
const char *kiln_version(void);

// Leaves the buffer empty. Like every `_free`, it takes NULL too.
void kiln_buffer_free(struct KilnBuffer *buffer);

// `options` may be NULL.
enum KilnStatus kiln_compiler_new(const struct KilnOptions *options,
                                  struct KilnCompiler **compiler,
                                  struct KilnBuffer *message);

void kiln_compiler_free(struct KilnCompiler *compiler);

// Compiles jobs from memory. One job alone runs on the calling thread. A job that fails costs no other and leaves the
// status `KILN_STATUS_OK`: see `kiln_results_failures`. `progress` may be NULL.
enum KilnStatus kiln_compile(const struct KilnCompiler *compiler,
                             const struct KilnJob *jobs,
                             size_t job_count,
                             KilnProgress progress,
                             void *user_data,
                             struct KilnResults **results,
                             struct KilnBuffer *message);

// As `kiln_compile`, for files, folders and archives as `kiln compile` takes them.
enum KilnStatus kiln_compile_paths(const struct KilnCompiler *compiler,
                                   const char *const *paths,
                                   size_t path_count,
                                   KilnProgress progress,
                                   void *user_data,
                                   struct KilnResults **results,
                                   struct KilnBuffer *message);

// Checks and copies a pack's bytes.
enum KilnStatus kiln_pack_new(const void *data, size_t size, struct KilnPack **pack, struct KilnBuffer *message);

// Shaders are sorted by name, stage and target. Past the last, the status is `KILN_STATUS_NOT_FOUND`.
enum KilnStatus kiln_pack_get(const struct KilnPack *pack,
                              size_t index,
                              struct KilnPackedShader *shader,
                              struct KilnBuffer *message);

// `stage` and `target` are spelled as in statistics: `frag`, `gfx1030`.
enum KilnStatus kiln_pack_find(const struct KilnPack *pack,
                               const char *name,
                               const char *stage,
                               const char *target,
                               struct KilnPackedShader *shader,
                               struct KilnBuffer *message);

void kiln_pack_free(struct KilnPack *pack);

// By job, then by target, then in pipeline order.
const struct KilnShader *kiln_results_shaders(const struct KilnResults *results, size_t *count);

const struct KilnFailure *kiln_results_failures(const struct KilnResults *results, size_t *count);

// Each names a file that was passed over or renamed, or an archive that is cut short.
const char *const *kiln_results_warnings(const struct KilnResults *results, size_t *count);

// The file that a loader reads, for the shader at `index`: ELF for AMD, and kiln's own container for Apple.
enum KilnStatus kiln_results_elf(const struct KilnResults *results,
                                 size_t index,
                                 struct KilnBuffer *elf,
                                 struct KilnBuffer *message);

// The listing of the shader at `index`.
enum KilnStatus kiln_results_assembly(const struct KilnResults *results,
                                      size_t index,
                                      struct KilnBuffer *assembly,
                                      struct KilnBuffer *message);

void kiln_results_free(struct KilnResults *results);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* KILN_H */
