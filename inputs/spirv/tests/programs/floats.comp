#version 460
#extension GL_GOOGLE_include_directive : require
#include "check.glsl"

const vec4 unit = vec4(-0.93, -0.49, 0.01, 0.51), wide = vec4(-7.3, -0.6, 0.02, 3.75), positive = vec4(0.1, 1.5, 2.5, 40.0);
const vec4 normal = vec4(0.0, 0.6, 0.0, -0.8);
const mat4 square = mat4(2, 1, 0, 3, -1, 4, 2, 1, 5, 0, 1, -2, 1, 3, -4, 6);
const mat2x4 tall = mat2x4(wide, unit);

#define TRIGONOMETRY(v) FUNCTION1(sin, v); FUNCTION1(cos, v); FUNCTION1(tan, v); FUNCTION1(atan, v)

void main() {
    TRIGONOMETRY(unit); TRIGONOMETRY(wide); TRIGONOMETRY(positive);
    FUNCTION1(asin, unit); FUNCTION1(asin, -unit * 0.6); FUNCTION1(acos, unit); FUNCTION1(acos, -unit);
    FUNCTION2(atan, wide, unit.zxyw); FUNCTION2(atan, unit, wide.wzyx); FUNCTION2(atan, vec4(0, 0, 1, -1), vec4(1, -1, 0, 0));
    NEAR(sinh(HIDE(wide)), (exp(wide) - exp(-wide)) / 2); NEAR(cosh(HIDE(wide)), (exp(wide) + exp(-wide)) / 2);
    NEAR(tanh(HIDE(vec4(-100, -0.5, 2, 100))), vec4(-1, -0.46211716, 0.96402758, 1));
    NEAR(asinh(sinh(HIDE(wide))), wide); NEAR(acosh(cosh(HIDE(positive + 1))), positive + 1); NEAR(atanh(tanh(HIDE(unit))), unit);
    FUNCTION1(exp, wide); FUNCTION1(exp2, wide); FUNCTION1(log, positive); FUNCTION1(log2, positive);
    FUNCTION2(pow, positive, unit); FUNCTION1(sqrt, positive); FUNCTION1(inversesqrt, positive);
    FUNCTION1(radians, wide); FUNCTION1(degrees, wide); FUNCTION1(abs, wide); FUNCTION1(sign, wide);
    FUNCTION1(floor, wide); FUNCTION1(ceil, wide); FUNCTION1(trunc, wide); FUNCTION1(fract, wide); FUNCTION1(roundEven, positive);
    FUNCTION2(mod, wide, positive); FUNCTION2(mod, positive, wide.xyww); FUNCTION2(min, wide, unit); FUNCTION2(max, wide, unit);
    FUNCTION2(step, unit, wide); FUNCTION3(clamp, wide, unit, positive); NEAR(clamp(HIDE(wide), 0, 1), clamp(wide, 0, 1));
    FUNCTION3(mix, wide, positive, unit); NEAR(mix(wide, positive, HIDE(unit)), mix(wide, positive, unit));
    NEAR(mix(HIDE(wide), positive, unit), mix(wide, positive, unit)); SAME(mix(1e9, 0.1, HIDE(1.0)), 0.1);
    FUNCTION3(smoothstep, vec4(-1), positive, wide); NEAR(fma(HIDE(wide), unit, positive), wide * unit + positive);

    FUNCTION1(length, wide); FUNCTION1(length, -2.0); FUNCTION2(distance, wide, unit); FUNCTION2(dot, wide, unit);
    FUNCTION1(normalize, wide); FUNCTION1(normalize, -2.0); NEAR(cross(HIDE(wide).xyz, unit.xyz).xyzz, cross(wide.xyz, unit.xyz).xyzz);
    FUNCTION2(reflect, unit, normal); FUNCTION3(refract, normalize(unit), normal, 0.7); FUNCTION3(refract, normalize(unit), normal, 3.0);
    FUNCTION3(faceforward, wide, unit, normal); FUNCTION3(faceforward, wide, -unit, normal);

    NEAR(HIDE(square) * wide, square * wide); NEAR(wide * HIDE(square), wide * square); NEAR((wide * HIDE(tall)).xyxy, (wide * tall).xyxy);
    NEAR((HIDE(square) * tall)[1], (square * tall)[1]); NEAR(transpose(HIDE(tall))[2].xyxy, vec4(0.02, 0.01, 0.02, 0.01));
    mat4 chain = HIDE(square) * transpose(HIDE(square)) * inverse(HIDE(square));
    const mat4 known = square * transpose(square) * inverse(square);
    NEAR(chain * HIDE(wide), known * wide); NEAR(HIDE(wide) * chain, wide * known); NEAR(chain[2], known[2]);
    NEAR(HIDE(square) * HIDE(tall) * unit.xy, square * tall * unit.xy); NEAR((unit * (HIDE(square) * tall)).xyxy, (unit * square * tall).xyxy);
    NEAR(outerProduct(HIDE(wide), unit.xy)[1], wide * unit.y); NEAR((HIDE(tall) * 3)[1], unit * 3);
    NEAR(determinant(HIDE(mat2(square))), 9); NEAR(determinant(HIDE(mat3(square))), 19); NEAR(determinant(HIDE(square)), -314);
    NEAR(inverse(HIDE(square)) * (square * positive), positive);
    NEAR((inverse(HIDE(mat3(square))) * (mat3(square) * wide.xyw)).xyzz, wide.xyww);
    NEAR((inverse(HIDE(mat2(square))) * (mat2(square) * wide.xy)).xyxy, wide.xyxy);

    vec4 whole; ivec4 exponent;
    NEAR(modf(HIDE(wide), whole), wide - trunc(wide)); NEAR(whole, trunc(wide));
    NEAR(frexp(HIDE(positive), exponent), vec4(0.8, 0.75, 0.625, 0.625)); SAME(exponent, ivec4(-3, 1, 2, 6));
    NEAR(ldexp(HIDE(wide), exponent), wide * vec4(0.125, 2, 4, 64));
    SAME(packUnorm4x8(HIDE(vec4(-1, 0.2, 1, 2))), 0xffff3300u); SAME(packSnorm4x8(HIDE(vec4(-2, -0.25, 0, 1))), 0x7f00e081u);
    SAME(packUnorm2x16(HIDE(unit.zw)), packUnorm2x16(unit.zw)); SAME(packSnorm2x16(HIDE(unit.xw)), packSnorm2x16(unit.xw));
    NEAR(unpackUnorm4x8(HIDE(0xffff3300u)), vec4(0, 0.2, 1, 1)); NEAR(unpackSnorm4x8(HIDE(0x7f00e080u)), vec4(-1, -32.0 / 127, 0, 1));
    NEAR(unpackUnorm2x16(HIDE(0xffff3333u)).xyxy, vec4(0.2, 1, 0.2, 1)); NEAR(unpackSnorm2x16(HIDE(0x7fff8000u)).xyxy, vec4(-1, 1, -1, 1));
    SAME(packHalf2x16(HIDE(vec2(1, -2.5))), 0xc1003c00u); SAME(unpackHalf2x16(HIDE(0xc1003c00u)), vec2(1, -2.5));
    SAME(packDouble2x32(HIDE(uvec2(0, 0x40040000))), 2.5lf); SAME(unpackDouble2x32(HIDE(2.5lf)), uvec2(0, 0x40040000));

    float nan = uintBitsToFloat(zero + 0x7fc00000), infinity = uintBitsToFloat(zero + 0xff800000);
    CHECK(isnan(nan) && !isnan(infinity) && isinf(infinity) && !isinf(nan) && nan != nan && !(nan == nan));
    SAME(lessThan(HIDE(wide), unit), lessThan(wide, unit)); SAME(greaterThanEqual(HIDE(wide), unit), greaterThanEqual(wide, unit));
    OPERATOR(1.5hf, *, -3.0hf); OPERATOR(1.0lf, -, 1e-12lf); SAME(float(HIDE(0.1hf)), 0.0999755859375);
    SAME(float16_t(HIDE(2.5lf)), 2.5hf); SAME(ivec4(HIDE(wide)), ivec4(wide)); SAME(uint64_t(HIDE(1e15lf)), 1000000000000000ul);
    CHECK(abs(float(atan(HIDE(2.0hf))) - atan(2.0)) < 1e-3);
}
