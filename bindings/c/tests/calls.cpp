// Every call of the header from C++, with right and wrong arguments. The arguments are version-1.kpack, and a folder
// with a ray tracing shader.

#include <cassert>
#include <fstream>
#include <iterator>
#include <kiln.h>
#include <string>
#include <vector>

static KilnBuffer message;

static bool fails(KilnStatus status, KilnStatus expected, const char *part) {
    bool is_right = status == expected && std::string(message.data).find(part) != std::string::npos;
    kiln_buffer_free(&message);
    kiln_buffer_free(&message);
    return is_right;
}

static std::string text(KilnBytes bytes) { return std::string(bytes.data, bytes.data + bytes.size); }

static void read_pack(const char *path, std::string &spirv) {
    std::ifstream file(path, std::ios::binary);
    std::string bytes(std::istreambuf_iterator<char>(file), {});
    KilnPack *pack;
    assert(fails(kiln_pack_new(bytes.data(), 100, &pack, &message), KILN_STATUS_INVALID, "cut short") && !pack);
    assert(kiln_pack_new(bytes.data(), bytes.size(), &pack, &message) == KILN_STATUS_OK && !message.data);
    KilnPackedShader shader;
    assert(kiln_pack_get(pack, 3, &shader, nullptr) == KILN_STATUS_OK && text(shader.name) == "tint+HALF=1");
    assert(kiln_pack_get(pack, 4, &shader, nullptr) == KILN_STATUS_NOT_FOUND);
    assert(kiln_pack_find(pack, "tint", "comp", "gfx1030", &shader, nullptr) == KILN_STATUS_OK);
    assert(shader.statistics.workgroup_size[0] == 64 && text(shader.reflection_json).find("Pixels") != std::string::npos);
    spirv = text(shader.spirv);
    kiln_pack_free(pack);
}

int main(int, char **argv) {
    assert(std::string(kiln_version()).find('.') != std::string::npos);
    std::string spirv;
    read_pack(argv[1], spirv);

    KilnCompiler *compiler;
    const char *unknown = "gfx1";
    KilnOptions options = {};
    options.target_count = 1;
    assert(fails(kiln_compiler_new(&options, &compiler, &message), KILN_STATUS_ARGUMENT, "NULL"));
    options.targets = &unknown;
    assert(fails(kiln_compiler_new(&options, &compiler, &message), KILN_STATUS_ARGUMENT, "gfx1") && !compiler);
    options = {};
    options.level = 4;
    assert(fails(kiln_compiler_new(&options, &compiler, &message), KILN_STATUS_ARGUMENT, "2 or 3"));
    assert(kiln_compiler_new(nullptr, nullptr, nullptr) == KILN_STATUS_ARGUMENT);
    assert(kiln_compiler_new(nullptr, &compiler, nullptr) == KILN_STATUS_OK);
    kiln_compiler_free(compiler);
    options.level = 3;
    assert(kiln_compiler_new(&options, &compiler, nullptr) == KILN_STATUS_OK);

    KilnFile good = {"a.spv", spirv.data(), spirv.size()}, cut = {"b.spv", spirv.data(), 200}, wrong = {"c.wgsl", "fn", 2};
    std::vector<KilnJob> jobs(100, KilnJob{"good", &good, 1});
    jobs[3] = {"cut", &cut, 1};
    jobs[4] = {"wrong", &wrong, 1};
    size_t last = 0, count;
    KilnProgress note = [](void *last, size_t done) { return ++*static_cast<size_t *>(last) == done; };
    KilnProgress cancel = [](void *, size_t done) { return done < 10; };
    KilnResults *results;
    assert(kiln_compile_paths(compiler, argv + 2, 1, nullptr, nullptr, &results, nullptr) == KILN_STATUS_OK);
    const char *const *warnings = kiln_results_warnings(results, &count);
    assert(count == 1 && std::string(warnings[0]).find("a.rgen: ray tracing") != std::string::npos);
    kiln_results_free(results);
    assert(fails(kiln_compile(compiler, jobs.data(), 100, cancel, nullptr, &results, &message), KILN_STATUS_CANCELLED, "cancelled"));
    assert(fails(kiln_compile(nullptr, jobs.data(), 1, nullptr, nullptr, &results, &message), KILN_STATUS_ARGUMENT, "compiler"));
    assert(!kiln_results_shaders(results, &count) && count == 0);
    assert(kiln_compile(compiler, jobs.data(), 100, note, &last, &results, nullptr) == KILN_STATUS_OK && last == 100);
    kiln_compiler_free(compiler);

    const KilnFailure *failures = kiln_results_failures(results, &count);
    assert(count == 2 && failures[0].status == KILN_STATUS_INVALID && std::string(failures[0].name) == "cut");
    assert(failures[1].status == KILN_STATUS_SOURCE && std::string(failures[1].message).find("c.wgsl:1:") == 0);
    const KilnShader *shaders = kiln_results_shaders(results, &count);
    assert(count == 98 && std::string(shaders[97].target) == "gfx1030");
    KilnBuffer elf, listing;
    assert(kiln_results_elf(results, 97, &elf, nullptr) == KILN_STATUS_OK);
    assert(std::string(elf.data, elf.size).find(text(shaders[97].code)) != std::string::npos);
    assert(kiln_results_assembly(results, 0, &listing, nullptr) == KILN_STATUS_OK);
    assert(std::string(listing.data).find("s_endpgm") != std::string::npos);
    kiln_buffer_free(&elf);
    kiln_buffer_free(&listing);
    assert(fails(kiln_results_elf(results, 98, &elf, &message), KILN_STATUS_ARGUMENT, "no shader 98"));
    kiln_results_free(results);
    kiln_results_free(nullptr);
}
