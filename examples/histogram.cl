#define BINS 256

// Counts each value of a byte. A group counts in local memory first, so that few atomics reach the global bins.
kernel void histogram(global const uchar* values, global uint* bins, long count, int per_item) {
    local uint own[BINS];
    for (size_t bin = get_local_id(0); bin < BINS; bin += get_local_size(0)) own[bin] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    const long first = get_group_id(0) * get_local_size(0) * per_item + get_local_id(0);
    for (int round = 0; round < per_item; ++round) {
        const long index = first + round * get_local_size(0);
        if (index < count) atomic_inc(&own[values[index]]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    for (size_t bin = get_local_id(0); bin < BINS; bin += get_local_size(0)) atomic_add(&bins[bin], own[bin]);
}
