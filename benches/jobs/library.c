// Times the C library for run.py, as library.rs times Rust's.

#include <glob.h>
#include <kiln.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static KilnCompiler *compiler;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static KilnJob load(const char *path) {
    FILE *stream = fopen(path, "rb");
    if (!stream || fseek(stream, 0, SEEK_END)) exit(1);
    size_t size = ftell(stream);
    void *data = malloc(size);
    rewind(stream);
    KilnFile *file = malloc(sizeof *file);
    *file = (KilnFile){"shader.spv", data, fread(data, 1, size, stream)};
    fclose(stream);
    return (KilnJob){"shader", file, 1};
}

// Compiles the folder if there is one, and otherwise the jobs. Returns the number of shaders.
static size_t print_times(const char *name, int repeats, const char *folder, const KilnJob *jobs, size_t count) {
    size_t shaders = 0, failures;
    printf("\"%s\": [", name);
    for (int i = 0; i < repeats; i++) {
        KilnResults *results;
        double start = now();
        KilnStatus status = folder ? kiln_compile_paths(compiler, &folder, 1, NULL, NULL, &results, NULL)
                                   : kiln_compile(compiler, jobs, count, NULL, NULL, &results, NULL);
        printf("%s%.9f", i ? ", " : "", now() - start);
        kiln_results_shaders(results, &shaders);
        kiln_results_failures(results, &failures);
        kiln_results_free(results);
        if (status != KILN_STATUS_OK || failures) exit(1);
    }
    printf("], ");
    return shaders;
}

int main(int argc, char **argv) {
    KilnOptions options = {.no_reuse = true};
    if (argc != 4 || kiln_compiler_new(&options, &compiler, NULL) != KILN_STATUS_OK) return 1;
    char pattern[4096];
    glob_t found;
    snprintf(pattern, sizeof pattern, "%s/*", argv[1]);
    if (glob(pattern, 0, NULL, &found)) return 1;
    KilnJob *jobs = calloc(found.gl_pathc, sizeof *jobs), small = load(argv[2]);
    for (size_t i = 0; i < found.gl_pathc; i++) jobs[i] = load(found.gl_pathv[i]);

    printf("{");
    print_times("files", atoi(argv[3]), argv[1], NULL, 0);
    size_t shaders = print_times("memory", atoi(argv[3]), NULL, jobs, found.gl_pathc);
    print_times("small", 1000, NULL, &small, 1);
    printf("\"shaders\": %zu}\n", shaders);
}
