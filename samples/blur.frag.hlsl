// One direction of a nine-tap Gaussian blur.
Texture2D<float4> source : register(t0);
SamplerState linear_clamp : register(s1);
cbuffer Blur : register(b2) { float2 texel_step; };

static const float weights[5] = { 0.227027, 0.194595, 0.121622, 0.054054, 0.016216 };

float4 main(float2 uv : TEXCOORD0) : SV_Target {
    float4 sum = weights[0] * source.Sample(linear_clamp, uv);
    for (int i = 1; i < 5; i++) {
        sum += weights[i] * source.Sample(linear_clamp, uv + i * texel_step);
        sum += weights[i] * source.Sample(linear_clamp, uv - i * texel_step);
    }
    return sum;
}
