#version 460
// D = 2 (A B + C) + 1 - C for the component types that KIND picks. A goes through shared memory on its way.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_bfloat16 : require

layout(local_size_x = 64) in;
layout(constant_id = 0) const int KIND = 0;
layout(constant_id = 1) const int M = 16;
layout(constant_id = 2) const int N = 16;
layout(constant_id = 3) const int K = 16;
layout(constant_id = 4) const bool COLUMN_MAJOR = false;
// In components. Each matrix has 64 rows or columns of this size.
layout(push_constant) uniform Push { layout(offset = 16) uint stride; };

#define BUFFERS(T) \
    layout(binding = 0) readonly buffer In_##T { T in_##T[]; }; \
    layout(binding = 1) buffer Out_##T { T out_##T[]; };
BUFFERS(float)
BUFFERS(float16_t)
BUFFERS(bfloat16_t)
BUFFERS(int)
BUFFERS(int8_t)
BUFFERS(uint8_t)
shared uvec4 staged[64 * 8];

#define MATRIX(T, ROWS, COLUMNS, USE) coopmat<T, gl_ScopeSubgroup, ROWS, COLUMNS, USE>
#define SUM(T) MATRIX(T, M, N, gl_MatrixUseAccumulator)
#define MOVE(DO, matrix, array, start) \
    if (COLUMN_MAJOR) DO(matrix, array, start, stride, gl_CooperativeMatrixLayoutColumnMajor); \
    else DO(matrix, array, start, stride, gl_CooperativeMatrixLayoutRowMajor);
#define PRODUCT(A, B, C, FLAGS) \
    MATRIX(A, M, K, gl_MatrixUseA) a; \
    MATRIX(B, K, N, gl_MatrixUseB) b; \
    SUM(C) c; \
    MOVE(coopMatLoad, a, in_##A, 0) \
    MOVE(coopMatLoad, b, in_##B, 64 * stride) \
    MOVE(coopMatLoad, c, out_##C, 0) \
    coopMatStore(a, staged, 0, 8, gl_CooperativeMatrixLayoutRowMajor); \
    barrier(); \
    coopMatLoad(a, staged, 0, 8, gl_CooperativeMatrixLayoutRowMajor); \
    SUM(C) d = coopMatMulAdd(a, b, c, FLAGS);
#define FINISH(C, WIDE) \
    SUM(WIDE) wide = SUM(WIDE)(d) * WIDE(2); \
    for (int i = 0; i < wide.length(); i++) wide[i] += WIDE(1); \
    d = SUM(C)(wide - SUM(WIDE)(c)); \
    MOVE(coopMatStore, d, out_##C, 0)

void main() {
    if (KIND == 0) { PRODUCT(float16_t, float16_t, float, 0) FINISH(float, float) }
    if (KIND == 1) { PRODUCT(float16_t, float16_t, float16_t, 0) FINISH(float16_t, float16_t) }
    if (KIND == 2) { PRODUCT(bfloat16_t, bfloat16_t, float, 0) FINISH(float, float) }
    if (KIND == 3) { PRODUCT(bfloat16_t, bfloat16_t, bfloat16_t, 0) FINISH(bfloat16_t, float) }
    if (KIND == 4) { PRODUCT(bfloat16_t, bfloat16_t, float16_t, 0) FINISH(float16_t, float) }
    if (KIND == 5) { PRODUCT(int8_t, uint8_t, int, 0) FINISH(int, int) }
    if (KIND == 6) {
        PRODUCT(int8_t, int8_t, int, gl_MatrixOperandsSaturatingAccumulation)
        MOVE(coopMatStore, d, out_int, 0)
    }
    // Products from zero, and in a loop that stays one.
    if (KIND == 7) {
        PRODUCT(float16_t, float16_t, float, 0)
        SUM(float) sums[2] = {coopMatMulAdd(a, b, SUM(float)(0)), SUM(float)(1)};
        for (uint i = 0; i < stride / 32; i++) sums[i] = i == 1 ? coopMatMulAdd(a, b, sums[1]) : sums[0] + c;
        d = sums[0] + sums[1];
        MOVE(coopMatStore, d, out_float, 0)
    }
}
