// A program counts its checks, and records the line of the first that fails.
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_scalar_block_layout : require

layout(binding = 0) buffer Report { uint checks, failed_line, zero; };

// The same value, which no compiler can know.
#define HIDE(x) (zero == 0 ? (x) : (x) + (x))

void record(bool passed, uint line) {
    checks++;
    if (!passed && failed_line == 0) failed_line = line;
}

bool close(vec4 a, vec4 b) { return all(lessThanEqual(abs(a - b), abs(b) * 2e-4 + 1e-6)); }

#define CHECK(condition) record(condition, __LINE__)
#define SAME(a, b) CHECK((a) == (b))
#define NEAR(a, b) CHECK(close(vec4(a), vec4(b)))
// glslang folds the second call, and so supplies the expected value.
#define FUNCTION1(f, a) NEAR(f(HIDE(a)), f(a))
#define FUNCTION2(f, a, b) NEAR(f(HIDE(a), HIDE(b)), f(a, b))
#define FUNCTION3(f, a, b, c) NEAR(f(HIDE(a), HIDE(b), HIDE(c)), f(a, b, c))
#define OPERATOR(a, op, b) SAME(HIDE(a) op HIDE(b), (a) op (b))
