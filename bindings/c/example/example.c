// Compiles a shader from memory for two chips, and then the files and folders on the command line.

#include <kiln.h>
#include <stdio.h>
#include <string.h>

static const char SOURCE[] =
    "#version 450\n"
    "layout(local_size_x = 64) in;\n"
    "layout(binding = 0) buffer Data { float x[]; };\n"
    "void main() { x[gl_GlobalInvocationID.x] *= FACTOR; }\n";

// Prints and frees the results. Returns whether everything compiled.
static bool show(KilnResults *results) {
    size_t count;
    const KilnShader *shaders = kiln_results_shaders(results, &count);
    for (size_t i = 0; i < count; i++) {
        const KilnShader *shader = &shaders[i];
        printf("%s %s %s: %u instructions, %u waves\n", shader->name, shader->stage, shader->target,
               shader->statistics.instructions, shader->statistics.waves);
    }
    const KilnFailure *failures = kiln_results_failures(results, &count);
    for (size_t i = 0; i < count; i++) {
        fprintf(stderr, "%s: %s\n", failures[i].name, failures[i].message);
    }
    kiln_results_free(results);
    return count == 0;
}

int main(int argc, char **argv) {
    const char *targets[] = {"gfx1100", "agx-g13"}, *defines[] = {"FACTOR=3.0"};
    KilnOptions options = {.targets = targets, .target_count = 2, .defines = defines, .define_count = 1};
    KilnFile file = {"scale.comp", SOURCE, strlen(SOURCE)};
    KilnJob job = {"scale", &file, 1};
    const char *const *paths = (const char *const *)argv + 1;

    KilnCompiler *compiler;
    KilnResults *results;
    KilnBuffer message;
    bool ok = kiln_compiler_new(&options, &compiler, &message) == KILN_STATUS_OK &&
              kiln_compile(compiler, &job, 1, NULL, NULL, &results, &message) == KILN_STATUS_OK && show(results) &&
              kiln_compile_paths(compiler, paths, (size_t)argc - 1, NULL, NULL, &results, &message) == KILN_STATUS_OK &&
              show(results);
    if (message.data) {
        fprintf(stderr, "%s\n", message.data);
    }
    kiln_buffer_free(&message);
    kiln_compiler_free(compiler);
    return ok ? 0 : 1;
}
