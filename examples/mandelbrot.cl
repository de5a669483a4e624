// Without fused operations every vendor rounds alike, so the picture is the same however it is split.
#pragma OPENCL FP_CONTRACT OFF

typedef struct {
    float left, top, step;
} View;

kernel void mandelbrot(global int* counts, View view, int limit) {
    const float cx = view.left + view.step * get_global_id(0);
    const float cy = view.top + view.step * get_global_id(1);

    float x = 0, y = 0;
    int count = 0;
    for (; count < limit && x * x + y * y <= 4; ++count) {
        const float next = x * x - y * y + cx;
        y = 2 * x * y + cy;
        x = next;
    }
    counts[get_global_id(1) * get_global_size(0) + get_global_id(0)] = count;
}
