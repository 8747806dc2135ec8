// Counts an image's pixels by the logarithm of their luminance.
@group(0) @binding(0) var image: texture_2d<f32>;
@group(0) @binding(1) var<storage, read_write> histogram: array<atomic<u32>, 256>;

var<workgroup> bins: array<atomic<u32>, 256>;

@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) pixel: vec3<u32>, @builtin(local_invocation_index) own_bin: u32) {
    if all(pixel.xy < textureDimensions(image)) {
        let luminance = dot(textureLoad(image, pixel.xy, 0).rgb, vec3(0.2126, 0.7152, 0.0722));
        atomicAdd(&bins[u32(saturate(log2(luminance) / 16.0 + 0.5) * 255.0)], 1u);
    }
    workgroupBarrier();
    atomicAdd(&histogram[own_bin], atomicLoad(&bins[own_bin]));
}
