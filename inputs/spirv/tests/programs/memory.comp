#version 460
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_buffer_reference2 : require
#extension GL_EXT_null_initializer : require
#extension GL_EXT_shader_8bit_storage : require
#include "check.glsl"

struct Pair { uint a; uvec2 b; };
struct Mixed { bool flag; double wide[2]; Pair pairs[3]; float16_t narrow; };

// Views of the report's buffer. From its fifth word on, word `i` starts as the float `i`.
layout(binding = 0) buffer Words { uint words[]; };
layout(binding = 0, std140) buffer Padded { layout(offset = 16) mat3 columns; layout(row_major) mat2x3 rows[2]; float spaced[2]; };
layout(binding = 0, scalar) buffer Tight { layout(offset = 16) vec3 triples[2]; layout(row_major) mat3x2 tight_rows; };
layout(binding = 0, scalar) buffer Narrow { layout(offset = 256) u8vec3 bytes[4]; u16vec3 shorts[2]; f16vec2 halves; int64_t big; Pair stored[2]; };
layout(buffer_reference, buffer_reference_align = 8) buffer Node { float x, y; };

shared Mixed group[2];
shared uvec3 cleared[3] = {};
uint counter = 5;

const Pair table[3] = { Pair(1, uvec2(2, 3)), Pair(4, uvec2(5, 6)), Pair(7, uvec2(8, 9)) };

uint sum_from(inout uint list[4], uint first) {
    uint sum = 0;
    for (uint index = first; index < 4; index++) {
        sum += list[index];
        list[index] = counter++;
    }
    return sum;
}

void main() {
    uint one = zero + 1;
    SAME(columns, mat3(4, 5, 6, 8, 9, 10, 12, 13, 14)); SAME(columns[one], vec3(8, 9, 10)); SAME(columns[2][one], 13);
    SAME(rows[one], mat2x3(28, 32, 36, 29, 33, 37)); SAME(rows[0][one], vec3(17, 21, 25)); SAME(rows[one][1][one], 33);
    SAME(spaced[one], 44); SAME(triples[one], vec3(7, 8, 9)); SAME(tight_rows[one], vec2(11, 14)); SAME(words.length(), 128);
    rows[one][1] = vec3(-1, -2, -3); SAME(uintBitsToFloat(uvec3(words[32], words[33], words[37])), vec3(32, -2, -3));
    tight_rows = mat3x2(1, 2, 3, 4, 5, 6); SAME(uintBitsToFloat(uvec2(words[11], words[13])), vec2(3, 2));

    for (uint index = 64; index < 70; index++) words[index] = ~0u;
    bytes[one] = u8vec3(1, 2, 3); SAME(uvec2(words[64], words[65]), uvec2(0x01ffffff, 0xffff0302));
    bytes[0] = u8vec3(4, 5, 6); SAME(words[64], 0x01060504); SAME(bytes[one], u8vec3(1, 2, 3)); SAME(bytes[0], u8vec3(4, 5, 6));
    shorts[0] = u16vec3(1, 2, 3); SAME(uvec2(words[67], words[68]), uvec2(0x20001, 0xffff0003));
    SAME(shorts[one].x, 0xffffus); SAME(shorts[0], u16vec3(1, 2, 3));
    halves = f16vec2(1, 2); halves[one] = -2.5hf; SAME(words[70], 0xc1003c00u);
    big = -2l; SAME(uvec2(words[72], words[73]), uvec2(~1u, ~0u)); SAME(big, -2l);
    stored[one] = table[2]; SAME(words[79], 9); SAME(stored[1], table[2]);

    Node node = Node(uint64_t(zero + 400));
    SAME(node.y, 101); SAME((node - int(one)).x, 98); node[2].y = 0.5; SAME(words[105], 0x3f000000); SAME(uint64_t(node + 1), 408ul);
    SAME(atomicCompSwap(words[64], 0x01060504, 7), 0x01060504); SAME(atomicCompSwap(words[64], 1, 2), 7);
    SAME(atomicAdd(words[64], 3), 7); SAME(words[64], 10);

    Mixed mixed = Mixed(true, double[](1.5, 2.5), table, 3.0hf);
    mixed.pairs[one].b[one] = 60; mixed.wide[zero] = 0.25;
    group[zero] = mixed; group[one] = mixed; group[one].flag = false;
    barrier();
    CHECK(group[0].flag && !group[1].flag); SAME(group[one].pairs[1].b, uvec2(5, 60)); SAME(group[0], mixed);
    SAME(group[1].wide, double[](0.25, 2.5)); SAME(cleared[2 * one], uvec3(0)); SAME(table[one].b[one], 6);

    uint list[4] = { 1, 2, 3, 4 };
    SAME(sum_from(list, one), 9); SAME(sum_from(list, 0), 19); SAME(list[3], 11);
    mat3 local = mat3(columns[0], columns[1], 12, 13, 14); local[one] = vec3(0); local[2][one] = -1;
    SAME(local, mat3(4, 5, 6, 0, 0, 0, 12, -1, 14)); SAME(local[2 * one][2 * one], 14); SAME((columns[0] * 2)[one], 10);
}
