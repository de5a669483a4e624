// One level of a reduction tree. Each work-item joins up to `fan_in` consecutive rows of one column, in order.
// T and COMBINED come from the operator.

#pragma OPENCL FP_CONTRACT OFF

T chorus_combine(T a, T b) {
    return COMBINED;
}

kernel void reduce(global const T* in, global T* out, ulong rows, ulong columns, ulong fan_in, T identity) {
    const ulong item = get_global_id(0);
    const ulong first = item / columns * fan_in;
    const ulong end = min(rows, first + fan_in);
    global const T* column = in + item % columns;

    T total = identity;
    for (ulong row = first; row < end; ++row) total = chorus_combine(total, column[row * columns]);
    out[item] = total;
}
