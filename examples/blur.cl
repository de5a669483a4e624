#define RADIUS 4

// A Gaussian blur. Beyond the edge, the nearest pixel repeats. Colours count by their alpha, so that
// transparent pixels do not bleed into their neighbours.
kernel void blur(global const uchar4* in, global uchar4* out, constant float* weights, int width, int height) {
    const int x = get_global_id(0);
    const int y = get_global_id(1);

    float4 sum = 0;
    for (int dy = -RADIUS; dy <= RADIUS; ++dy) {
        global const uchar4* row = in + clamp(y + dy, 0, height - 1) * width;
        float4 line = 0;
#pragma unroll
        for (int dx = -RADIUS; dx <= RADIUS; ++dx) {
            const float4 p = convert_float4(row[clamp(x + dx, 0, width - 1)]);
            line += p * select(p.wwww, 1, (int4)(0, 0, 0, -1)) * weights[dx + RADIUS];
        }
        sum += line * weights[dy + RADIUS];
    }
    const float3 colour = sum.w > 0 ? sum.xyz / sum.w : 0;
    out[y * width + x] = convert_uchar4_sat((float4)(colour, sum.w) + 0.5f);
}
