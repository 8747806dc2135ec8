// Runs each invocation as a coroutine. One that reaches a barrier or a subgroup operation waits there with its path: the
// enclosing calls and loops with their trip counts, then its own site. Those whose path is earliest go on together.
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

typedef uint8_t u8; typedef uint16_t u16; typedef uint32_t u32; typedef uint64_t u64;
typedef int8_t i8; typedef int16_t i16; typedef int32_t i32; typedef int64_t i64;
typedef _Float16 f16; typedef float f32; typedef double f64;

#define CASTS(T) \
    static u64 bits_##T(T value) { u64 bits = 0; memcpy(&bits, &value, sizeof value); return bits; } \
    static T as_##T(u64 bits) { T value; memcpy(&value, &bits, sizeof value); return value; }
CASTS(u8) CASTS(u16) CASTS(u32) CASTS(u64) CASTS(f16) CASTS(f32) CASTS(f64)
static u64 bits_bool(bool value) { return value; }
static bool as_bool(u64 bits) { return bits & 1; }

static u64 umin(u64 a, u64 b) { return a < b ? a : b; }
static u64 umax(u64 a, u64 b) { return a > b ? a : b; }
static i64 smin(i64 a, i64 b) { return a < b ? a : b; }
static i64 smax(i64 a, i64 b) { return a > b ? a : b; }
static u64 sabs(i64 a) { return a < 0 ? -(u64)a : a; }
static i64 smod(i64 a, i64 b) { i64 rest = a % b; return rest && (rest < 0) != (b < 0) ? rest + b : rest; }
static u32 reverse(u32 a) { u32 r = 0; for (int i = 0; i < 32; i++) r |= (a >> i & 1) << (31 - i); return r; }
static int msb(u32 a, bool is_signed) { if (is_signed && a >> 31) a = ~a; return a ? 31 - __builtin_clz(a) : -1; }
static u32 field(u32 a, u32 offset, u32 count, bool is_signed) {
    if (!count) return 0;
    a <<= 32 - offset - count;
    return is_signed ? (u32)((i32)a >> (32 - count)) : a >> (32 - count);
}
static u32 insert(u32 a, u32 b, u32 offset, u32 count) {
    for (u32 i = 0; i < count; i++) a = (a & ~(1u << (offset + i))) | (b >> i & 1) << (offset + i);
    return a;
}
static f64 lesser(f64 a, f64 b) { return a != a || b < a ? b : a; }
static f64 greater(f64 a, f64 b) { return a != a || b > a ? b : a; }
static f64 fsign(f64 a) { return (a > 0) - (a < 0); }
static f64 fract(f64 a) { return a - __builtin_floor(a); }

enum { MAX_INVOCATIONS = 128, MAX_PATH = 64 };
static char *buffers[5];
static u32 width, height, groups, subgroup_size, group, self, lane;
static u32 paths[MAX_INVOCATIONS][MAX_PATH];
static u64 offered[MAX_INVOCATIONS], gathered[MAX_INVOCATIONS];
static bool waiting[MAX_INVOCATIONS], together[MAX_INVOCATIONS];
static ucontext_t scheduler, contexts[MAX_INVOCATIONS];

// Afterwards ACTIVE and SEEN tell which lanes of the subgroup came along, and what each offered.
static void meet(u32 *path, u32 site, u64 bits) {
    memset(path, 0, (char *)paths[self + 1] - (char *)path);
    *path = site, offered[self] = bits, waiting[self] = true;
    swapcontext(&contexts[self], &scheduler);
}
#define ACTIVE(other) together[self - lane + (other)]
#define SEEN(other) gathered[self - lane + (other) % subgroup_size]
#define EACH(condition) for (u32 other = 0; other < subgroup_size; other++) if (ACTIVE(other) && (condition))

static u32 first_lane(void) { EACH(true) return other; return 0; }

static int compare(u32 a, u32 b) {
    for (int i = 0; i < MAX_PATH; i++) if (paths[a][i] != paths[b][i]) return paths[a][i] < paths[b][i] ? -1 : 1;
    return 0;
}

static void (*entry)(u32 *path);
static void start(void) { entry(paths[self]); }

static void run_group(u32 invocations) {
    static char stacks[MAX_INVOCATIONS][1 << 17];
    for (u32 i = 0; i < MAX_INVOCATIONS; i++) together[i] = i < invocations;
    for (u32 i = 0; i < invocations; i++) {
        getcontext(&contexts[i]);
        contexts[i].uc_stack = (stack_t){.ss_sp = stacks[i], .ss_size = sizeof stacks[i]};
        contexts[i].uc_link = &scheduler;
        makecontext(&contexts[i], start, 0);
    }
    for (;;) {
        for (self = 0; self < invocations; self++) {
            if (!together[self]) continue;
            lane = self % subgroup_size, waiting[self] = false;
            swapcontext(&scheduler, &contexts[self]);
        }
        int earliest = -1;
        for (u32 i = 0; i < invocations; i++) if (waiting[i] && (earliest < 0 || compare(i, earliest) < 0)) earliest = i;
        if (earliest < 0) return;
        for (u32 i = 0; i < invocations; i++) together[i] = waiting[i] && compare(i, earliest) == 0;
        memcpy(gathered, offered, sizeof offered);
    }
}

// Reads the buffers from standard input, each after its size, and writes the output buffer to standard output.
static void run(void (*program)(u32 *), u32 x, u32 y, u32 z, u32 group_count, u32 subgroup) {
    u32 sizes[5];
    for (int i = 0; i < 5; i++) {
        if (fread(&sizes[i], 4, 1, stdin) != 1) exit(1);
        buffers[i] = realloc(buffers[i], sizes[i]);
        if (fread(buffers[i], sizes[i], 1, stdin) != 1) exit(1);
    }
    entry = program, width = x, height = y, groups = group_count, subgroup_size = subgroup;
    for (group = 0; group < groups; group++) run_group(x * y * z);
    fwrite(buffers[1], sizes[1], 1, stdout);
}
