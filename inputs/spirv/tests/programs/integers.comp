#version 460
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_spirv_intrinsics : require
#extension GL_EXT_shader_subgroup_extended_types_int8 : require
#extension GL_EXT_shader_subgroup_extended_types_int64 : require
#extension GL_EXT_shader_subgroup_extended_types_float16 : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_vote : require
#include "check.glsl"

#define ARITHMETIC(a, b) \
    OPERATOR(a, +, b); OPERATOR(a, -, b); OPERATOR(a, *, b); OPERATOR(a, /, b); OPERATOR(a, &, b); OPERATOR(a, ^, b); \
    OPERATOR(a, <<, 3); OPERATOR(a, >>, 3); OPERATOR(a, <, b); OPERATOR(a, >=, b); OPERATOR(a, >, b); OPERATOR(a, <=, b); \
    SAME(~HIDE(a), ~(a)); SAME(-HIDE(a), -(a)); SAME(min(HIDE(a), b), a < b ? a : b); SAME(max(HIDE(a), b), a < b ? b : a); \
    SAME(int64_t(HIDE(a)), int64_t(a)); SAME(uint(HIDE(a)), uint(a)); SAME(int16_t(HIDE(a)), int16_t(a)); \
    SAME(uint8_t(HIDE(a)), uint8_t(a)); SAME(double(HIDE(a)), double(a))

// Integer dot products by their opcodes, because older versions of glslang have no names for them.
#define DOT(opcode) spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6016, 6018, 6019], id = opcode)
DOT(4450) int signed_dot(int a, int b, spirv_literal int format);
DOT(4450) int signed_dot(i8vec3 a, i8vec3 b);
DOT(4450) int signed_dot(i16vec2 a, i16vec2 b);
DOT(4451) uint unsigned_dot(uint a, uint b, spirv_literal int format);
DOT(4452) int mixed_dot(int a, uint b, spirv_literal int format);
DOT(4453) int saturating_dot(int a, int b, int sum, spirv_literal int format);
DOT(4453) int64_t saturating_dot(i64vec2 a, i64vec2 b, int64_t sum);
DOT(4454) uint saturating_dot(uint a, uint b, uint sum, spirv_literal int format);

void main() {
    ARITHMETIC(int8_t(-100), int8_t(7));
    ARITHMETIC(uint8_t(200), uint8_t(90));
    ARITHMETIC(-30000s, 77s);
    ARITHMETIC(60000us, 9000us);
    ARITHMETIC(-2000000000, 12345);
    ARITHMETIC(4000000000u, 500000000u);
    ARITHMETIC(-5000000000000l, 77777l);
    ARITHMETIC(0xfedcba9800000000ul, 0x123456789ul);
    SAME(HIDE(-7) % HIDE(3), 2); SAME(HIDE(-7s) % HIDE(3s), 2s); OPERATOR(200u, %, 7u);
    SAME(abs(HIDE(int8_t(-5))), int8_t(5)); SAME(sign(HIDE(i16vec3(-9, 0, 9))), i16vec3(-1, 0, 1)); SAME(sign(HIDE(-9l)), -1l);
    SAME(clamp(HIDE(i8vec2(-100, 100)), int8_t(-3), int8_t(4)), i8vec2(-3, 4)); SAME(clamp(HIDE(9u), 2u, 5u), 5u);

    SAME(bitCount(HIDE(0xf0f1u)), 9); SAME(findLSB(HIDE(ivec2(0, 24))), ivec2(-1, 3)); SAME(bitfieldReverse(HIDE(3u)), 0xc0000000u);
    SAME(findMSB(HIDE(ivec3(-1, -9, 9))), ivec3(-1, 3, 3)); SAME(findMSB(HIDE(0x80000000u)), 31);
    SAME(bitfieldExtract(HIDE(0xabcdu), HIDE(4), HIDE(8)), 0xbcu); SAME(bitfieldExtract(HIDE(0xabcd), 4, 8), -68);
    SAME(bitfieldExtract(HIDE(-5), 0, HIDE(32)), -5); SAME(bitfieldExtract(HIDE(-5), 7, HIDE(0)), 0);
    SAME(bitfieldInsert(HIDE(0xabcdu), 0x712u, HIDE(4), HIDE(8)), 0xa12du);
    SAME(bitfieldInsert(HIDE(1), -5, 0, HIDE(32)), -5); SAME(bitfieldInsert(HIDE(1), -5, 0, HIDE(0)), 1);
    uvec2 carry; uint high, low; int signed_high, signed_low;
    SAME(uaddCarry(HIDE(uvec2(~0u, 1)), uvec2(2), carry), uvec2(1, 3)); SAME(carry, uvec2(1, 0));
    SAME(usubBorrow(HIDE(uvec2(2, 1)), uvec2(2), carry), uvec2(0, ~0u)); SAME(carry, uvec2(0, 1));
    umulExtended(HIDE(~0u), 3u, high, low); SAME(uvec2(high, low), uvec2(2, ~2u));
    imulExtended(HIDE(-1), 3, signed_high, signed_low); SAME(ivec2(signed_high, signed_low), ivec2(-1, -3));

    SAME(unpack8(HIDE(0x04830201u)), u8vec4(1, 2, 0x83, 4)); SAME(pack32(HIDE(i8vec4(-1, 2, -3, 4))), 0x04fd02ff);
    SAME(pack16(HIDE(u8vec2(1, 2))), 0x201us); SAME(unpack16(HIDE(0x4000300020001ul)), u16vec4(1, 2, 3, 4));
    SAME(pack64(HIDE(u32vec2(1, 2))), 0x200000001ul); SAME(packFloat2x16(HIDE(f16vec2(1, -2.5))), 0xc1003c00u);
    SAME(float16BitsToUint16(HIDE(-2.5hf)), 0xc100us); SAME(uint16BitsToFloat16(HIDE(0xc100us)), -2.5hf);
    SAME(int8_t(HIDE(-3.5)), int8_t(-3));

    SAME(signed_dot(HIDE(0x01ff0203), 0x0203fe04, 0), 7); SAME(unsigned_dot(HIDE(0xff000002u), 0xff000003u, 0), 65031u);
    SAME(mixed_dot(HIDE(0xff), 0xffu, 0), -255); SAME(signed_dot(HIDE(i8vec3(-1, 2, 3)), i8vec3(4, -5, 6)), 4);
    SAME(signed_dot(HIDE(i16vec2(-300, 2)), i16vec2(400, 5)), -119990);
    SAME(saturating_dot(HIDE(0x7f), 0x7f, 0x7fffff00, 0), 0x7fffffff); SAME(saturating_dot(HIDE(9u), 9u, ~5u, 0), ~0u);
    SAME(saturating_dot(HIDE(i64vec2(-3, 0)), i64vec2(4, 0), -0x7fffffffffffffffl), -0x7fffffffffffffffl - 1);

    // This invocation is lane zero, alone in a subgroup of 32.
    SAME(subgroupBallot(zero == 0), uvec4(1, 0, 0, 0)); CHECK(subgroupAll(zero == 0) && !subgroupAny(zero != 0));
    CHECK(subgroupAllEqual(HIDE(dvec2(1, 2)))); SAME(subgroupBallotBitCount(HIDE(uvec4(7, 1, 1, 1))), 3);
    SAME(subgroupBallotInclusiveBitCount(HIDE(uvec4(7))), 1); SAME(subgroupBallotExclusiveBitCount(HIDE(uvec4(7))), 0);
    SAME(subgroupBallotFindMSB(HIDE(uvec4(6, 1, 0, 0))), 2); CHECK(subgroupBallotBitExtract(HIDE(uvec4(4)), 2));
    SAME(gl_SubgroupGtMask, uvec4(~1u, 0, 0, 0)); SAME(gl_SubgroupLeMask, uvec4(1, 0, 0, 0)); SAME(gl_SubgroupLtMask, uvec4(0));
    SAME(subgroupBroadcastFirst(HIDE(f16vec3(1, 2, 3))), f16vec3(1, 2, 3)); SAME(subgroupBroadcast(HIDE(-5l), 0), -5l);
    SAME(subgroupMin(HIDE(int8_t(-3))), int8_t(-3)); CHECK(subgroupXor(zero == 0)); SAME(gl_NumSubgroups, 1);
}
