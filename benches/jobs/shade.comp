#version 450
// Each choice of A, B, C and D gives other code.
layout(local_size_x = 64) in;
layout(binding = 0) uniform Lights { vec4 lights[64]; };
layout(binding = 1) buffer Surfaces { vec4 surfaces[]; };
layout(binding = 2) uniform sampler2D albedo;

void main() {
    vec4 surface = surfaces[gl_GlobalInvocationID.x];
    vec3 normal = normalize(surface.xyz), sum = vec3(0.01 * A);
    for (int i = 0; i <= B; i++) {
        vec3 to_light = lights[i].xyz - surface.xyz;
        sum += pow(max(dot(normal, normalize(to_light)), 0.0), 2.5 + C) * lights[i].w / dot(to_light, to_light);
    }
    surfaces[gl_GlobalInvocationID.x] = vec4(sum, surface.w) * textureLod(albedo, normal.xy, D);
}
