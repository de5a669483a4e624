// Goes before every rewritten program. The struct is ChunkHeader, and then each window's position in its buffer.
// Arrays are indexed by constants only, so that compilers keep the struct in registers.

typedef struct {
    ulong first_id[3], first_group[3], global_size[3], groups[3], offset[3], local_size[3], dimensions, cycle_groups;
    ulong bias[__CHORUS_BIASES];
} __chorus_chunk;

#if defined(__OPENCL_C_VERSION__) && __OPENCL_C_VERSION__ >= 120
#define __CHORUS_INLINE static inline __attribute__((always_inline, unused))
#else
#define __CHORUS_INLINE __attribute__((always_inline))
#endif
#define __CHORUS_PICK(field, otherwise) \
    (size_t)(d == 0 ? c.field[0] : d == 1 ? c.field[1] : d == 2 ? c.field[2] : otherwise)

#define __CHORUS_CYCLES (size_t)(d == 0 ? get_group_id(2) * c.cycle_groups : 0)

__CHORUS_INLINE uint __chorus_get_work_dim(__chorus_chunk c) {
    return c.dimensions;
}

__CHORUS_INLINE size_t __chorus_get_global_id(uint d, __chorus_chunk c) {
    return d == 2 && c.cycle_groups ? 0 : get_global_id(d) + __CHORUS_PICK(first_id, 0) + __CHORUS_CYCLES * c.local_size[0];
}

__CHORUS_INLINE size_t __chorus_get_group_id(uint d, __chorus_chunk c) {
    return d == 2 && c.cycle_groups ? 0 : get_group_id(d) + __CHORUS_PICK(first_group, 0) + __CHORUS_CYCLES;
}

__CHORUS_INLINE size_t __chorus_get_global_size(uint d, __chorus_chunk c) {
    return __CHORUS_PICK(global_size, 1);
}

__CHORUS_INLINE size_t __chorus_get_num_groups(uint d, __chorus_chunk c) {
    return __CHORUS_PICK(groups, 1);
}

__CHORUS_INLINE size_t __chorus_get_global_offset(uint d, __chorus_chunk c) {
    return __CHORUS_PICK(offset, 0);
}

__CHORUS_INLINE size_t __chorus_get_enqueued_local_size(uint d, __chorus_chunk c) {
    return __CHORUS_PICK(local_size, 1);
}

__CHORUS_INLINE size_t __chorus_get_global_linear_id(__chorus_chunk c) {
    return ((__chorus_get_global_id(2, c) - c.offset[2]) * c.global_size[1] + __chorus_get_global_id(1, c) - c.offset[1]) *
               c.global_size[0] + __chorus_get_global_id(0, c) - c.offset[0];
}

// For a kernel called by another, whose pointers are shifted already.
__CHORUS_INLINE __chorus_chunk __chorus_unbiased(__chorus_chunk c) {
    for (int i = 0; i < __CHORUS_BIASES; ++i) c.bias[i] = 0;
    return c;
}

// What a kernel passes to the program's other functions. NVIDIA's compiler (driver 580) reads a kernel's parameter as
// private memory in a function that it inlines late, which faults. It cannot put the parameter in place of a changed copy.
#ifdef __NV_CL_C_VERSION
#define __CHORUS_FROM_KERNEL __chorus_unbiased(__chorus)
#else
#define __CHORUS_FROM_KERNEL __chorus
#endif
