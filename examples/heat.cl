// One step of heat spreading over a plate. No heat crosses the edges.
kernel void heat(global const float* before, global float* after, long width, long height) {
    const long x = get_global_id(0);
    const long y = get_global_id(1);
    global const float* cell = before + y * width + x;

    const float here = *cell;
    const float left = x > 0 ? cell[-1] : here;
    const float right = x < width - 1 ? cell[1] : here;
    const float above = cell[y > 0 ? -width : 0];
    const float below = cell[y < height - 1 ? width : 0];
    after[y * width + x] = here + 0.2f * (left + right + above + below - 4 * here);
}
