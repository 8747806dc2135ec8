// Kernels that build both as OpenCL for the GPU and as C for the host. Each thread reads 8 words and writes 32.
// The input has edge values among its random words. NaN results are stored as one pattern, since payloads may differ.

#pragma clang fp contract(off)

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long u64;
typedef _Float16 f16;
typedef f16 f16x2 __attribute__((ext_vector_type(2)));
typedef float f32x2 __attribute__((ext_vector_type(2)));
typedef short i16x2 __attribute__((ext_vector_type(2)));
typedef u16 u16x2 __attribute__((ext_vector_type(2)));
typedef u32 u32x4 __attribute__((ext_vector_type(4)));

#define GROUP 128
#define THREADS 256
#define INLINE static inline __attribute__((always_inline))
#define AS(type, ...) __builtin_bit_cast(type, __VA_ARGS__)

#ifdef __AMDGCN__
#define GLOBAL __global
#define SHARED __local
#define CONSTANT __constant
#define ENTRY __kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
#define LOCAL_ID __builtin_amdgcn_workitem_id_x()
#define GROUP_ID __builtin_amdgcn_workgroup_id_x()
#define BARRIER()                                          \
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"); \
    __builtin_amdgcn_s_barrier();                          \
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup")
#define ON_GPU(gpu, host) (gpu)
#else
#include <pthread.h>
#define GLOBAL
#define SHARED static
#define CONSTANT static const
#define ENTRY
static _Thread_local u32 LOCAL_ID;
static u32 GROUP_ID;
static pthread_barrier_t barrier;
#define BARRIER() pthread_barrier_wait(&barrier)
#define ON_GPU(gpu, host) (host)
#endif

#define KERNEL(name) ENTRY void name(GLOBAL const u32 *restrict in, GLOBAL u32 *restrict all_out)
#define PROLOGUE                                                   \
    u32 local_id = LOCAL_ID, id = GROUP_ID * GROUP + local_id;     \
    u32 a = in[8 * id], b = in[8 * id + 1], c = in[8 * id + 2];    \
    GLOBAL u32 *out = all_out + 32 * id
#define PUT(...) *out++ = (u32)(__VA_ARGS__)
#define PUT64(value) { u64 both = (value); PUT(both); PUT(both >> 32); }
#define PUT_FLOAT(value) { u32 bits = AS(u32, (float)(value)); PUT(bits << 1 > 0xff000000 ? 0x7fc00000 : bits); }
#define PUT_DOUBLE(value) { u64 bits = AS(u64, (double)(value)); PUT64(bits << 1 > 0xffe0000000000000 ? 1 : bits); }
#define PUT_HALF(value) { u16 bits = AS(u16, (f16)(value)); PUT((bits & 0x7fff) > 0x7c00 ? 0x7e00 : bits); }
#define MIN __builtin_elementwise_min
#define MAX __builtin_elementwise_max
#define WIDE(at) ((u64)in[(at) + 1] << 32 | in[at])

INLINE GLOBAL u32 *integer_results(GLOBAL u32 *out, u32 a, u32 b, u32 c) {
    int x = a, y = b, z = c;
    PUT(a + b + c); PUT(a - b * c); PUT((u64)a * b >> 32); PUT((long)x * y >> 32);
    PUT(a / (b | 1)); PUT(a % (b >> 9 | 1)); PUT(x / (y & ~2 | 1)); PUT(x % 1237);
    PUT((a << (b & 31)) + c); PUT(x >> (b & 31)); PUT(a >> 5 & 0x3ff); PUT((int)(a << 7) >> 20);
    PUT(a & b | ~a & c); PUT(~(a ^ b) | ~c); PUT(__builtin_rotateright32(a, b)); PUT(__builtin_bswap32(a));
    PUT(__builtin_popcount(a) + b); PUT(a ? __builtin_clz(a) : -1); PUT(b ? __builtin_ctz(b) : 32);
    PUT(__builtin_bitreverse32(c)); PUT(MIN(MIN(x, y), z)); PUT(MAX(MIN(a, b), MIN(MAX(a, b), c)));
    PUT((a & 0xffffff) * (b >> 8) + c); PUT((u32)((x >> 8) * (long)(y >> 8))); PUT(x < 0 ? -a : a);
    PUT(__builtin_elementwise_add_sat(a, b)); PUT(__builtin_elementwise_sub_sat(x, y));
    PUT(x < y ? a : b >= c ? 7 : c); PUT((signed char)a + (short)b); PUT(a << 16 | b >> 16);
    PUT(a & ((1u << (b & 31)) - 1)); PUT(a | 1u << (c & 31));
    return out;
}

KERNEL(integers) { PROLOGUE; integer_results(out, a, b, c); }

// The same on the scalar unit: each thread keeps the results of one uniform iteration.
KERNEL(uniform_integers) {
    PROLOGUE;
    for (u32 i = GROUP_ID; i <= THREADS; i++) {
        u32 x = in[3 * i], y = in[3 * i + 1], z = in[3 * i + 2];
        if (i == id + 1) integer_results(out, x, y, z);
    }
}

INLINE void wide_results(GLOBAL u32 *out, u64 p, u64 q, u32 c) {
    PUT64(p + q); PUT64(p - q); PUT64(p * q); PUT64(p / (q >> (c & 63) | 1)); PUT64((long)p % (long)(q & ~2ul | 1));
    PUT64(p << (c & 63)); PUT64(p >> (c & 63)); PUT64((long)p >> (c & 63)); PUT64(MIN((long)p, (long)q));
    PUT64((long)(int)p * (int)c + q); PUT64(p & ~q ^ 0xfffffff0ul); PUT64(p + -100000l); PUT64((long)(p << 20) >> 33);
    PUT(__builtin_popcountl(p)); PUT(p ? __builtin_clzl(p) : 64); PUT(q ? __builtin_ctzl(q) : 64); PUT(p <= q);
    PUT_FLOAT((float)p); PUT_FLOAT((float)(long)q);
}

KERNEL(wide_integers) { PROLOGUE; wide_results(out, WIDE(8 * id), WIDE(8 * id + 4), c); }

KERNEL(uniform_wide_integers) {
    PROLOGUE;
    for (u32 i = GROUP_ID; i <= THREADS; i++) {
        u64 p = WIDE(5 * i), q = WIDE(5 * i + 2);
        u32 count = in[5 * i + 4];
        if (i == id + 1) wide_results(out, p, q, count);
    }
}

KERNEL(narrow_integers) {
    PROLOGUE;
    GLOBAL const u8 *bytes = (GLOBAL const u8 *)(in + 8 * id);
    GLOBAL const short *shorts = (GLOBAL const short *)(in + 8 * id);
    u16x2 p = AS(u16x2, a), q = AS(u16x2, b), r = AS(u16x2, c);
    i16x2 s = AS(i16x2, a), t = AS(i16x2, b);
    PUT(AS(u32, p + q.yx)); PUT(AS(u32, p * q + r)); PUT(AS(u32, p - (u16)3)); PUT(AS(u32, p << (q & (u16)15)));
    PUT(AS(u32, s >> (t & (short)15))); PUT(AS(u32, MAX(s, t))); PUT(AS(u32, MIN(p.xx, q)));
    PUT(AS(u32, __builtin_elementwise_add_sat(s, t))); PUT(AS(u32, __builtin_elementwise_sub_sat(p, q)));
    PUT((u16)((u32)p.y * q.x + r.y)); PUT(s.y < t.x); PUT((short)(s.x >> (b & 15))); PUT(MIN(MIN(s.x, s.y), t.y));
    PUT((a >> 8 & 255) * (b >> 24)); PUT((signed char)(a >> 16) + (c >> 16)); PUT((a + b & 255) << 16 | c & 0xffff);
    PUT((signed char)bytes[c & 31]); PUT(bytes[b & 31]); PUT(shorts[a & 15]);
    PUT(AS(u32, (i16x2){shorts[b & 15], shorts[c & 15]})); PUT(AS(u32, (u16x2){bytes[a & 31], bytes[c >> 27]}));
    ((GLOBAL u8 *)out)[a & 7] = b >> 16;
    ((GLOBAL u16 *)out)[4 + (c & 3)] = a >> 16;
}

INLINE void float_results(GLOBAL u32 *out, u32 a, u32 b, u32 c) {
    float x = AS(float, a), y = AS(float, b), z = AS(float, c), small = (int)a * 0x1p-20f;
    PUT_FLOAT(x + y); PUT_FLOAT(x * y - z); PUT_FLOAT(__builtin_fmaf(x, -y, __builtin_fabsf(z))); PUT_FLOAT(x / y);
    PUT_FLOAT(1 / z); PUT_FLOAT(__builtin_sqrtf(x)); PUT_FLOAT(__builtin_fmaf(x, 1.75f, y));
    PUT_FLOAT(__builtin_floorf(small)); PUT_FLOAT(__builtin_ceilf(x)); PUT_FLOAT(__builtin_truncf(small));
    PUT_FLOAT(__builtin_rintf(small)); PUT_FLOAT(__builtin_roundf(small)); PUT_FLOAT(__builtin_copysignf(x, y));
    PUT_FLOAT(__builtin_ldexpf(x, (int)b >> 23)); PUT_FLOAT((float)a); PUT_FLOAT((float)(b >> 16 & 255));
    PUT_FLOAT(__builtin_fminf(__builtin_fmaxf(small, 0.25f), 100)); PUT_FLOAT(__builtin_fmaxf(x * 2, small) + 0.0f);
    PUT((int)small); PUT((u32)__builtin_fabsf(small)); PUT64((long)(small * 0x1p30f));
    PUT((x < y) | (x >= z) << 1 | (x != y) << 2 | !(y > z) << 3 | __builtin_isunordered(x, z) << 4);
    PUT(__builtin_isnormal(x) | __builtin_issubnormal(y) << 1 | !!__builtin_isinf(z) << 2);
    f32x2 pair = (f32x2){x, y} * (f32x2){z, -x} + (f32x2){y, 2};
    PUT_FLOAT(pair.x); PUT_FLOAT(pair.y);
}

KERNEL(floats) { PROLOGUE; float_results(out, a, b, c); }

KERNEL(uniform_floats) {
    PROLOGUE;
    for (u32 i = GROUP_ID; i <= THREADS; i++) {
        u32 x = in[3 * i], y = in[3 * i + 1], z = in[3 * i + 2];
        if (i == id + 1) float_results(out, x, y, z);
    }
}

KERNEL(doubles) {
    PROLOGUE;
    double x = AS(double, WIDE(8 * id)), y = AS(double, WIDE(8 * id + 2)), small = (long)WIDE(8 * id + 4) * 0x1p-40;
    PUT_DOUBLE(x + small); PUT_DOUBLE(x * y); PUT_DOUBLE(__builtin_fma(x, y, -small)); PUT_DOUBLE(x / y);
    PUT_DOUBLE(small / 1000.5); PUT_DOUBLE(__builtin_sqrt(x)); PUT_DOUBLE(__builtin_floor(small));
    PUT_DOUBLE(__builtin_rint(small) + 0.5); PUT_DOUBLE(__builtin_ldexp(x, (int)c >> 20)); PUT_DOUBLE(AS(float, a));
    PUT_DOUBLE(__builtin_fmin(small, 3.0)); PUT_DOUBLE((double)b); PUT64((long)small);
    PUT_FLOAT(x); PUT_FLOAT(small); PUT((int)small); PUT((x <= y) | __builtin_isfinite(y) << 1);
}

KERNEL(halves) {
    PROLOGUE;
    f16x2 p = AS(f16x2, a), q = AS(f16x2, b), r = AS(f16x2, c);
    f16x2 sum = p + q.yx, product = -p * r.xx, doubled = p * (f16)2;
    PUT_HALF(sum.x); PUT_HALF(sum.y); PUT_HALF(product.x); PUT_HALF(product.y); PUT_HALF(doubled.x); PUT_HALF(doubled.y);
    PUT_HALF(p.y - r.x); PUT_HALF(q.y * (f16)0.3); PUT_HALF(AS(float, c)); PUT_HALF((short)a); PUT_HALF((int)b * 0x1p-40f);
    PUT_HALF(__builtin_elementwise_floor(q.x)); PUT_FLOAT(p.y); PUT(p.x < q.y);
    PUT_FLOAT(__builtin_fmaf(p.y, q.x, AS(float, c))); PUT_FLOAT(__builtin_fmaf(-r.y, 3, __builtin_fabsf(q.y)));
}

CONSTANT u32 primes[16] = {2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53};

KERNEL(control_flow) {
    PROLOGUE;
    u32 steps = 0, sum = primes[GROUP_ID];
    for (u32 n = (a & 1023) + 1; n != 1 && steps < 60; steps++) {
        n = n & 1 ? 3 * n + 1 : n / 2;
        switch (n % 5) {
        case 0: sum += in[n & 255];
        case 1: sum ^= b; break;
        case 2: continue;
        case 3:
            for (u32 i = 0; i < (c & 7); i++) {
                if (in[n + i & 255] % 11 == 0) break;
                sum = sum * primes[n + i & 15] + 1;
            }
        }
        if (sum % 97 == 0) return;
    }
    PUT(steps); PUT(sum);
}

KERNEL(private_arrays) {
    PROLOGUE;
    u32 big[200], few[12];
    u8 bytes[300];
    for (u32 i = 0; i < 200; i++) big[i] = a + i * b;
    for (u32 i = 0; i < 300; i++) bytes[i] = c + i;
    for (u32 i = 0; i < 12; i++) few[i] = in[id + 3 * i];
    for (u32 i = 0; i < 9; i++) {
        big[in[id + i] % 200] ^= bytes[(b + i) % 300];
        bytes[in[id + 2 * i] % 300] = i;
    }
    few[in[GROUP_ID] % 12] = c;
    for (u32 i = 0; i < 8; i++) { PUT(big[in[id + i] % 200] + bytes[in[id + 4 * i] % 300]); }
    PUT(few[in[GROUP_ID + 9] % 12]); PUT(few[b % 12]);
}

KERNEL(shared_memory) {
    PROLOGUE;
    SHARED u32 words[4 * GROUP], totals[8];
    SHARED u32x4 quads[GROUP];
    SHARED u64 wide[GROUP], wide_total;
    SHARED short shorts[GROUP];
    words[local_id] = a; words[local_id + GROUP] = b; words[local_id + 2 * GROUP] = c; words[local_id + 3 * GROUP] = id;
    quads[local_id] = (u32x4){a, b, c, id}; wide[local_id] = WIDE(id); shorts[local_id] = a >> 16;
    totals[local_id % 8] = 0x1000; wide_total = 0;
    BARRIER();
    u32x4 quad = quads[b % GROUP];
    PUT(quad.x ^ quad.y + quad.z * quad.w); PUT64(wide[a % 64] + wide[a % 64 + 3]); PUT(shorts[c % GROUP]);
    PUT(words[a % 300] - words[a % 300 + 7]); PUT(words[b % GROUP] - words[b % GROUP + 3 * GROUP]);
    PUT(AS(u32, (i16x2){shorts[a % GROUP], shorts[b % GROUP]}));
    __atomic_fetch_add(&totals[0], a, __ATOMIC_RELAXED); __atomic_fetch_sub(&totals[1], a, __ATOMIC_RELAXED);
    __atomic_fetch_max(&totals[2], b, __ATOMIC_RELAXED); __atomic_fetch_xor(&totals[3], c, __ATOMIC_RELAXED);
    __atomic_fetch_min(&totals[4], c, __ATOMIC_RELAXED);
    __atomic_fetch_add(&wide_total, WIDE(id), __ATOMIC_RELAXED);
    for (u32 stride = GROUP / 2; stride; stride /= 2) {
        BARRIER();
        if (local_id < stride) words[local_id] += words[local_id + stride];
    }
    BARRIER();
    PUT(words[0]); PUT(totals[local_id % 8]); PUT64(wide_total);
    u32 expected = local_id & 1 ? id : 0;
    PUT(__atomic_compare_exchange_n(&words[3 * GROUP + local_id], &expected, a, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    PUT(__atomic_exchange_n(&words[3 * GROUP + local_id], b, __ATOMIC_RELAXED));
}

KERNEL(global_atomics) {
    PROLOGUE;
    __atomic_fetch_add(all_out + 20, a, __ATOMIC_RELAXED); __atomic_fetch_or(all_out + 21, 1u << a % 29, __ATOMIC_RELAXED);
    __atomic_fetch_min((GLOBAL int *)all_out + 22, (int)b, __ATOMIC_RELAXED);
    __atomic_fetch_max(all_out + 23 + (a & 1), c, __ATOMIC_RELAXED);
    __atomic_fetch_sub((GLOBAL u64 *)all_out + 13, WIDE(id), __ATOMIC_RELAXED);
    __atomic_fetch_max((GLOBAL long *)all_out + 14, (long)WIDE(id), __ATOMIC_RELAXED);
    u32 expected = a & 1;
    __atomic_compare_exchange_n(out + 10, &expected, b, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    u32 old = __atomic_exchange_n(out + 10, c, __ATOMIC_RELAXED);
    PUT(expected); PUT(old);
}

// The host reads the neighbour's input where the GPU reads its register. All patterns stay within 32 lanes.
#define OF(thread) in[8 * (thread)]
#define DPP(pattern, rows, banks) __builtin_amdgcn_update_dpp(b, a, pattern, rows, banks, 0)

KERNEL(cross_lane) {
    PROLOGUE;
    u32 column = id % 16, half_wave = id & ~31u, votes = 0;
    for (u32 lane = 0; lane < ON_GPU(0, 32); lane++) votes |= (OF(half_wave + lane) > 1u << 31) << lane;
    u32 lane = ON_GPU(__builtin_amdgcn_mbcnt_hi(-1, __builtin_amdgcn_mbcnt_lo(-1, 0)), id);
    PUT(lane % 32);
    PUT(ON_GPU(__builtin_amdgcn_ballot_w64(a > 1u << 31) >> (lane & 32), votes));
    PUT(ON_GPU(__builtin_amdgcn_readlane(a, 5), OF(id / WAVE * WAVE + 5)));
    PUT(ON_GPU(__builtin_amdgcn_readfirstlane(a), OF(id / WAVE * WAVE)));
    PUT(ON_GPU(__builtin_amdgcn_ds_swizzle(a, 0x141f), OF(id ^ 5)));
    PUT(ON_GPU(__builtin_amdgcn_ds_swizzle(a, 0x801b), OF(id ^ 3)));
#if GENERATION >= 8
    PUT(ON_GPU(__builtin_amdgcn_ds_bpermute(4 * (lane & 32 | b & 31), a), OF(half_wave + (b & 31))));
    PUT(ON_GPU(__builtin_amdgcn_ds_permute(4 * (lane ^ 9), a), OF(id ^ 9)));
    PUT(ON_GPU(DPP(0xb1, 15, 15), OF(id ^ 1)));
    PUT(ON_GPU(DPP(0x103, 15, 15), column < 13 ? OF(id + 3) : b));
    PUT(ON_GPU(DPP(0x112, 15, 11), column >= 2 && column / 4 != 2 ? OF(id - 2) : b));
    PUT(ON_GPU(DPP(0x125, 5, 15), id & 16 ? b : OF(id - column + (column + 11) % 16)));
    PUT(ON_GPU(DPP(0x141, 15, 15), OF(id ^ 7)));
    PUT(c + ON_GPU(__builtin_amdgcn_update_dpp(0, a, 0x111, 15, 15, 1), column ? OF(id - 1) : 0));
#endif
#if GENERATION == 8 || GENERATION == 9
    PUT(ON_GPU(DPP(0x138, 15, 15), id % 64 ? OF(id - 1) : b));
    PUT(ON_GPU(DPP(0x142, 10, 15), id & 16 ? OF(id - column - 1) : b));
    PUT(ON_GPU(DPP(0x143, 12, 15), id & 32 ? OF(half_wave - 1) : b));
#elif GENERATION >= 10
    PUT(ON_GPU(DPP(0x166, 15, 15), OF(id ^ 6)));
    PUT(ON_GPU(__builtin_amdgcn_mov_dpp8(a, 001234567), OF(id ^ 7)));
    PUT(ON_GPU(__builtin_amdgcn_permlanex16(b, a, 0x89abcdef, 0x01234567, 0, 0), OF(id ^ 31)));
#endif
}

#ifndef __AMDGCN__
#include <stdio.h>
#include <string.h>

static u32 input[8 * THREADS], output[32 * THREADS];
static void (*chosen)(const u32 *, u32 *);

static void *thread(void *local_id) {
    LOCAL_ID = (u64)local_id;
    chosen(input, output);
    return 0;
}

// Runs every kernel on the words of standard input, and writes each one's name, a newline and its results.
#define RUN(name) run(#name, name)
static void run(const char *name, void (*kernel)(const u32 *, u32 *)) {
    pthread_t threads[GROUP];
    chosen = kernel;
    memset(output, 0, sizeof output);
    for (GROUP_ID = 0; GROUP_ID < THREADS / GROUP; GROUP_ID++) {
        for (u64 i = 0; i < GROUP; i++) pthread_create(&threads[i], 0, thread, (void *)i);
        for (u64 i = 0; i < GROUP; i++) pthread_join(threads[i], 0);
    }
    puts(name);
    fwrite(output, sizeof output, 1, stdout);
}

int main(void) {
    if (fread(input, sizeof input, 1, stdin) != 1) return 1;
    pthread_barrier_init(&barrier, 0, GROUP);
    RUN(integers); RUN(uniform_integers); RUN(wide_integers); RUN(uniform_wide_integers); RUN(narrow_integers);
    RUN(floats); RUN(uniform_floats); RUN(doubles); RUN(halves); RUN(control_flow); RUN(private_arrays);
    RUN(shared_memory); RUN(global_atomics); RUN(cross_lane);
}
#endif
