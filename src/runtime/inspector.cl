// Goes before a kernel's inspector, which the analyzer writes in terms of these functions.
//
// An integer of `bits` bits is the interval of the signed values that it may have, so a true condition is -1.
// Exact operands give an exact result, with wrapping. Any other result that may not fit is the whole range.
#pragma OPENCL FP_CONTRACT OFF

// A compiler's time grows faster than the size of a function. So a compact inspector leaves inlining to the compiler,
// has no optimistic walk, and unrolls nothing.
#if COMPACT
#define INLINE static __attribute__((unused))
#else
#define INLINE static inline __attribute__((always_inline, unused))
#endif

typedef struct { long least, most; } int_interval;

INLINE int_interval int_between(long least, long most) { int_interval r = {least, most}; return r; }
INLINE int_interval int_exactly(long value) { return int_between(value, value); }
INLINE int_interval int_anything(int bits) {
    const long most = (long)((1UL << (bits - 1)) - 1);
    return int_between(-most - 1, most);
}
INLINE int_interval int_hull(int_interval a, int_interval b) { return int_between(min(a.least, b.least), max(a.most, b.most)); }

INLINE bool is_exact(int_interval a) { return a.least == a.most; }
INLINE bool are_exact(int_interval a, int_interval b) { return is_exact(a) && is_exact(b); }
INLINE bool may_hold(int_interval condition) { return condition.least != 0; }
INLINE bool may_fail(int_interval condition) { return condition.most == 0; }
INLINE int_interval outcome(bool can_hold, bool can_fail) { return int_between(can_hold ? -1 : 0, can_fail ? 0 : -1); }

INLINE ulong low_bits(long value, int bits) { return (ulong)value << (64 - bits) >> (64 - bits); }
INLINE int_interval wrapped(ulong value, int bits) { return int_exactly((long)(value << (64 - bits)) >> (64 - bits)); }
INLINE int_interval fitted(long least, long most, int bits) {
    const int_interval whole = int_anything(bits);
    return least >= whole.least && most <= whole.most ? int_between(least, most) : whole;
}
INLINE float magnitude(int_interval a) { return fmax(-(float)a.least, (float)a.most); }

INLINE int_interval int_narrow(int_interval a, int bits) { return is_exact(a) ? wrapped(a.least, bits) : fitted(a.least, a.most, bits); }
INLINE int_interval int_unsigned(int_interval a, int bits) {
    if (bits == 64 || a.least >= 0) return a;
    return a.most < 0 ? int_between(low_bits(a.least, bits), low_bits(a.most, bits)) : int_between(0, low_bits(-1, bits));
}

INLINE int_interval int_add(int_interval a, int_interval b, int bits) {
    if (are_exact(a, b)) return wrapped((ulong)a.least + (ulong)b.least, bits);
    return magnitude(a) + magnitude(b) < 0x1p62f ? fitted(a.least + b.least, a.most + b.most, bits) : int_anything(bits);
}
INLINE int_interval int_sub(int_interval a, int_interval b, int bits) {
    if (are_exact(a, b)) return wrapped((ulong)a.least - (ulong)b.least, bits);
    return magnitude(a) + magnitude(b) < 0x1p62f ? fitted(a.least - b.most, a.most - b.least, bits) : int_anything(bits);
}
INLINE int_interval int_mul(int_interval a, int_interval b, int bits) {
    if (are_exact(a, b)) return wrapped((ulong)a.least * (ulong)b.least, bits);
    if (magnitude(a) * magnitude(b) >= 0x1p62f) return int_anything(bits);
    const long p = a.least * b.least, q = a.least * b.most, r = a.most * b.least, s = a.most * b.most;
    return fitted(min(min(p, q), min(r, s)), max(max(p, q), max(r, s)), bits);
}

// A card divides narrow numbers several times faster.
INLINE long quotient(long a, long b, int bits) { return bits <= 32 ? (int)a / (int)b : a / b; }
INLINE ulong unsigned_quotient(long a, long b, int bits) {
    return bits <= 32 ? (uint)low_bits(a, bits) / (uint)low_bits(b, bits) : (ulong)a / (ulong)b;
}
INLINE int_interval int_sdiv(int_interval a, int_interval b, int bits) {
    if (!is_exact(b) || b.least == 0) return int_anything(bits);
    if (b.least == -1) return int_sub(int_exactly(0), a, bits);
    const long first = quotient(a.least, b.least, bits), last = is_exact(a) ? first : quotient(a.most, b.least, bits);
    return int_between(min(first, last), max(first, last));
}
INLINE int_interval int_udiv(int_interval a, int_interval b, int bits) {
    if (are_exact(a, b) && b.least != 0) return wrapped(unsigned_quotient(a.least, b.least, bits), bits);
    return a.least >= 0 && b.least > 0 ? int_sdiv(a, b, bits) : int_anything(bits);
}
INLINE int_interval int_srem(int_interval a, int_interval b, int bits) {
    const int_interval times = int_sdiv(a, b, bits);
    if (is_exact(times)) return int_sub(a, int_mul(times, b, bits), bits);
    return b.least > 0 ? int_between(a.least < 0 ? 1 - b.most : 0, b.most - 1) : int_anything(bits);
}
INLINE int_interval int_urem(int_interval a, int_interval b, int bits) {
    const int_interval times = int_udiv(a, b, bits);
    if (is_exact(times)) return int_sub(a, int_mul(times, b, bits), bits);
    return b.least > 0 ? int_between(0, b.most - 1) : int_anything(bits);
}

INLINE bool is_shift(int_interval count, int bits) { return is_exact(count) && count.least >= 0 && count.least < bits; }
INLINE int_interval int_shl(int_interval a, int_interval b, int bits) {
    return is_shift(b, bits) ? int_mul(a, wrapped(1UL << b.least, bits), bits) : int_anything(bits);
}
INLINE int_interval int_ashr(int_interval a, int_interval b, int bits) {
    return is_shift(b, bits) ? int_between(a.least >> b.least, a.most >> b.least) : int_anything(bits);
}
INLINE int_interval int_lshr(int_interval a, int_interval b, int bits) {
    if (!is_shift(b, bits)) return int_anything(bits);
    if (b.least == 0) return a;
    const bool spans_zero = a.least < 0 && a.most >= 0;
    return int_between(spans_zero ? 0 : low_bits(a.least, bits) >> b.least, low_bits(spans_zero ? -1 : a.most, bits) >> b.least);
}

// Conditions and masks of them lie within -1 and 0, where bit operations are monotone.
INLINE bool are_conditions(int_interval a, int_interval b) { return min(a.least, b.least) >= -1 && max(a.most, b.most) <= 0; }
INLINE int_interval bits_of_either(int_interval a, int_interval b, int bits) {
    return min(a.least, b.least) >= 0 ? int_between(0, ~0UL >> clz(a.most | b.most | 1)) : int_anything(bits);
}
INLINE int_interval int_and(int_interval a, int_interval b, int bits) {
    if (are_exact(a, b) || are_conditions(a, b)) return int_between(a.least & b.least, a.most & b.most);
    if (a.least < 0 && b.least < 0) return int_anything(bits);
    return int_between(0, a.least < 0 ? b.most : b.least < 0 ? a.most : min(a.most, b.most));
}
INLINE int_interval int_or(int_interval a, int_interval b, int bits) {
    return are_exact(a, b) || are_conditions(a, b) ? int_between(a.least | b.least, a.most | b.most) : bits_of_either(a, b, bits);
}
INLINE int_interval int_xor(int_interval a, int_interval b, int bits) {
    return are_exact(a, b) ? int_exactly(a.least ^ b.least) : bits_of_either(a, b, bits);
}
INLINE int_interval int_not(int_interval a) { return int_between(~a.most, ~a.least); }

INLINE int_interval int_less(int_interval a, int_interval b) { return outcome(a.least < b.most, a.most >= b.least); }
INLINE int_interval int_equal(int_interval a, int_interval b) {
    return outcome(a.least <= b.most && b.least <= a.most, !are_exact(a, b) || a.least != b.least);
}
INLINE int_interval int_below(int_interval a, int_interval b) {
    if ((a.least < 0 && a.most >= 0) || (b.least < 0 && b.most >= 0)) return outcome(true, true);
    return outcome((ulong)a.least < (ulong)b.most, (ulong)a.most >= (ulong)b.least);
}
INLINE int_interval int_select(int_interval condition, int_interval a, int_interval b) {
    return !may_fail(condition) ? a : !may_hold(condition) ? b : int_hull(a, b);
}

INLINE int_interval int_min(int_interval a, int_interval b, bool is_signed, int bits) {
    if (is_signed || min(a.least, b.least) >= 0) return int_between(min(a.least, b.least), min(a.most, b.most));
    if (are_exact(a, b)) return (ulong)a.least < (ulong)b.least ? a : b;
    return a.least >= 0 ? int_between(0, a.most) : b.least >= 0 ? int_between(0, b.most) : int_anything(bits);
}
INLINE int_interval int_max(int_interval a, int_interval b, bool is_signed, int bits) {
    if (is_signed || min(a.least, b.least) >= 0) return int_between(max(a.least, b.least), max(a.most, b.most));
    return int_select(int_below(a, b), b, a);
}
INLINE int_interval int_abs(int_interval a, int bits) { return int_max(a, int_sub(int_exactly(0), a, bits), true, bits); }
INLINE int_interval int_clz(int_interval a, int bits) {
    return is_exact(a) ? int_exactly(clz(low_bits(a.least, bits)) - (64 - bits)) : int_between(0, bits);
}
INLINE int_interval int_rotate(int_interval a, int_interval b, bool is_signed, int bits) {
    const ulong value = low_bits(a.least, bits), count = b.least & (bits - 1);
    return are_exact(a, b) ? wrapped(value << count | value >> ((bits - count) & (bits - 1)), bits) : int_anything(bits);
}
// Beyond 24 bits, each vendor's product is its own.
INLINE int_interval int_mul24(int_interval a, int_interval b, bool is_signed, int bits) {
    const int_interval both = int_hull(a, b);
    const long least = is_signed ? -(1L << 23) : 0;
    return both.least >= least && both.most < least + (1L << 24) ? int_mul(a, b, bits) : int_anything(bits);
}

INLINE bool is_entry(int_interval offset, long size, long count) {
    return is_exact(offset) && offset.least >= 0 && offset.least < size * count && offset.least % size == 0;
}
// The window is the part of an index buffer that the device holds. The kernel itself reads nothing outside it.
INLINE bool is_held(int_interval window, int_interval offset, long size) {
    return is_exact(offset) && offset.least >= window.least && offset.least <= window.most - size && offset.least % size == 0;
}
#define LOAD(type, interval, otherwise)                                                                            \
    INLINE interval##_interval load_##type(global const uchar* buffer, int_interval window, int_interval offset) { \
        return is_held(window, offset, sizeof(type)) ? interval##_exactly(*(global const type*)(buffer + offset.least)) : otherwise; \
    }
LOAD(char, int, int_anything(8))
LOAD(short, int, int_anything(16))
LOAD(int, int, int_anything(32))
LOAD(long, int, int_anything(64))

// A floating-point interval holds every value that any driver may compute, whether or not it fuses or reorders
// operations. So a result is exact only where no rounding can differ. The whole range also stands for NaN.
#define REAL(real, epsilon, smallest)                                                                              \
    typedef struct { real least, most; } real##_interval;                                                          \
    INLINE real##_interval real##_anything(void) { real##_interval r = {-INFINITY, INFINITY}; return r; }          \
    INLINE real##_interval real##_between(real least, real most) {                                                 \
        real##_interval r = {least > 0 && least < smallest ? 0 : least, most < 0 && most > -smallest ? 0 : most};  \
        return isfinite(least) && isfinite(most) ? r : real##_anything();                                          \
    }                                                                                                              \
    INLINE real##_interval real##_exactly(real value) { return real##_between(value, value); }                     \
    INLINE real real##_magnitude(real##_interval a) { return fmax(-a.least, a.most); }                             \
    INLINE real##_interval real##_around(real least, real most, real error) {                                      \
        return real##_between(least - error - smallest, most + error + smallest);                                  \
    }                                                                                                              \
    INLINE real##_interval real##_widened(real##_interval a) {                                                     \
        return real##_around(a.least, a.most, 8 * epsilon * real##_magnitude(a));                                  \
    }                                                                                                              \
    INLINE real##_interval real##_hull(real##_interval a, real##_interval b) {                                     \
        return real##_between(fmin(a.least, b.least), fmax(a.most, b.most));                                       \
    }                                                                                                              \
    INLINE real##_interval real##_corners(real p, real q, real r, real s) {                                        \
        if (!isfinite(p + q + r + s)) return real##_anything();                                                    \
        return real##_widened(real##_between(fmin(fmin(p, q), fmin(r, s)), fmax(fmax(p, q), fmax(r, s))));         \
    }                                                                                                              \
    INLINE bool real##_are_exact(real##_interval a, real##_interval b) {                                           \
        return !RELAXED && a.least == a.most && b.least == b.most;                                                 \
    }                                                                                                              \
    INLINE real##_interval real##_negate(real##_interval a) { return real##_between(-a.most, -a.least); }          \
    INLINE real##_interval real##_fadd(real##_interval a, real##_interval b) {                                     \
        const real sum = a.least + b.least;                                                                        \
        if (real##_are_exact(a, b) && sum - a.least == b.least && sum - b.least == a.least) return real##_exactly(sum); \
        return real##_around(sum, a.most + b.most, 4 * epsilon * (real##_magnitude(a) + real##_magnitude(b)));     \
    }                                                                                                              \
    INLINE real##_interval real##_fsub(real##_interval a, real##_interval b) { return real##_fadd(a, real##_negate(b)); } \
    INLINE real##_interval real##_fmul(real##_interval a, real##_interval b) {                                     \
        const real product = a.least * b.least;                                                                    \
        if (real##_are_exact(a, b) && (a.least == 0 || b.least == 0 || fabs(product) > smallest / epsilon / epsilon) && \
            fma(a.least, b.least, -product) == 0)                                                                  \
            return real##_exactly(product);                                                                        \
        return real##_corners(product, a.least * b.most, a.most * b.least, a.most * b.most);                       \
    }                                                                                                              \
    INLINE real##_interval real##_fdiv(real##_interval a, real##_interval b) {                                     \
        if (b.least <= 0 && b.most >= 0) return real##_anything();                                                 \
        return real##_corners(a.least / b.least, a.least / b.most, a.most / b.least, a.most / b.most);             \
    }                                                                                                              \
    INLINE real##_interval real##_fmin(real##_interval a, real##_interval b) {                                     \
        return real##_between(fmin(a.least, b.least), fmin(a.most, b.most));                                       \
    }                                                                                                              \
    INLINE real##_interval real##_fmax(real##_interval a, real##_interval b) {                                     \
        return real##_between(fmax(a.least, b.least), fmax(a.most, b.most));                                       \
    }                                                                                                              \
    INLINE real##_interval real##_fabs(real##_interval a) {                                                        \
        return real##_between(fmax(fmax(a.least, -a.most), (real)0), real##_magnitude(a));                         \
    }                                                                                                              \
    INLINE real##_interval real##_floor(real##_interval a) { return real##_between(floor(a.least), floor(a.most)); } \
    INLINE real##_interval real##_ceil(real##_interval a) { return real##_between(ceil(a.least), ceil(a.most)); }  \
    INLINE real##_interval real##_round(real##_interval a) { return real##_between(round(a.least), round(a.most)); } \
    INLINE real##_interval real##_rint(real##_interval a) { return real##_between(rint(a.least), rint(a.most)); }  \
    INLINE real##_interval real##_trunc(real##_interval a) { return real##_between(trunc(a.least), trunc(a.most)); } \
    INLINE real##_interval real##_approximately(real least, real most) {                                           \
        return real##_around(least, most, (RELAXED ? 0x1p-10f : 16 * epsilon) * fmax(fmax(-least, most), (real)1)); \
    }                                                                                                              \
    INLINE real##_interval real##_sqrt(real##_interval a) { return real##_approximately(sqrt(a.least), sqrt(a.most)); } \
    INLINE real##_interval real##_exp(real##_interval a) { return real##_approximately(exp(a.least), exp(a.most)); } \
    INLINE real##_interval real##_log(real##_interval a) { return real##_approximately(log(a.least), log(a.most)); } \
    INLINE real##_interval real##_wave(real value, real##_interval angle) {                                        \
        const real slack = angle.most - angle.least + (RELAXED ? 0x1p-10f * real##_magnitude(angle) : 0);          \
        return real##_approximately(value - slack, value + slack);                                                 \
    }                                                                                                              \
    INLINE real##_interval real##_sin(real##_interval a) { return real##_wave(sin(a.least), a); }                  \
    INLINE real##_interval real##_cos(real##_interval a) { return real##_wave(cos(a.least), a); }                  \
    INLINE int_interval real##_less(real##_interval a, real##_interval b) { return outcome(a.least < b.most, a.most >= b.least); } \
    INLINE int_interval real##_equal(real##_interval a, real##_interval b) {                                       \
        return outcome(a.least <= b.most && b.least <= a.most, a.least != b.most || a.most != b.least);            \
    }                                                                                                              \
    INLINE real##_interval real##_select(int_interval condition, real##_interval a, real##_interval b) {           \
        return !may_fail(condition) ? a : !may_hold(condition) ? b : real##_hull(a, b);                            \
    }                                                                                                              \
    INLINE real##_interval real##_of_int(int_interval a) { return real##_between(a.least, a.most); }               \
    INLINE real##_interval real##_of_unsigned(int_interval a, int bits) {                                          \
        const int_interval wide = int_unsigned(a, bits);                                                           \
        return wide.least >= 0 ? real##_of_int(wide) : is_exact(a) ? real##_exactly((ulong)a.least) : real##_between(0, 0x1p64f); \
    }                                                                                                              \
    INLINE int_interval int_of_##real(real##_interval a, int bits, bool is_signed, bool saturates) {               \
        if (!(real##_magnitude(a) < 0x1p62f)) return int_anything(bits);                                           \
        int_interval whole = int_between((long)a.least, (long)a.most), type = int_anything(bits);                  \
        if (!is_signed) type = int_between(0, bits < 64 ? low_bits(-1, bits) : type.most);                         \
        if (saturates) whole = int_between(clamp(whole.least, type.least, type.most), clamp(whole.most, type.least, type.most)); \
        return whole.least >= type.least && whole.most <= type.most ? int_narrow(whole, bits) : int_anything(bits); \
    }                                                                                                              \
    LOAD(real, real, real##_anything())

REAL(float, FLT_EPSILON, FLT_MIN)
#if DOUBLES
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
REAL(double, DBL_EPSILON, DBL_MIN)
INLINE double_interval double_of_float(float_interval a) { return double_between(a.least, a.most); }
INLINE float_interval float_of_double(double_interval a) { return float_between((float)a.least, (float)a.most); }
#endif

INLINE int_interval texel(float_interval position, float_interval margin) {
    const float_interval reach = float_widened(float_around(position.least, position.most, margin.most));
    return int_of_float(float_floor(reach), 32, true, false);
}

INLINE ulong local_linear_id(void) { return (get_local_id(2) * get_local_size(1) + get_local_id(1)) * get_local_size(0) + get_local_id(0); }
INLINE ulong global_linear_id(void) {
    return ((get_global_id(2) - get_global_offset(2)) * get_global_size(1) + get_global_id(1) - get_global_offset(1)) *
               get_global_size(0) + get_global_id(0) - get_global_offset(0);
}

// A round is certain if the kernel runs it too, so the certain rounds end. The kernel may never run a round that lies
// beyond an unknown condition, so each work-item has only so many of those, for all loops together.
typedef struct { bool is_uncertain; uint rounds, most_rounds; } Doubts;
typedef struct { bool is_uncertain, has_known_exit, may_have_ended, is_widened; } Loop;

INLINE Loop enter_loop(const Doubts* doubts) { Loop loop = {doubts->is_uncertain, false, false, false}; return loop; }
// Called after a round that may be followed by another. It ends a loop that has been widened.
INLINE bool must_widen(Loop* loop, Doubts* doubts, bool* goes_on) {
    if (loop->is_widened) return *goes_on = false;
    loop->is_uncertain |= loop->may_have_ended || !loop->has_known_exit;
    loop->is_widened = (loop->may_have_ended && !loop->has_known_exit) || (loop->is_uncertain && ++doubts->rounds > doubts->most_rounds);
    doubts->is_uncertain |= loop->is_uncertain;
    loop->has_known_exit = loop->may_have_ended = false;
    return loop->is_widened;
}

// These two are laid out as in runtime/inspection.cpp. All positions are in units of 2^shift bytes or pixels.
typedef struct { ulong limit, goes_beyond, shift, first_unit, units, first_word; } SitePlan;
typedef struct { uint inverse_of_first, end, widest; } SiteBounds;

#define RAISE(known, value) if ((value) > (known)) atomic_max(&(known), value)

// A work-item gathers its bounds in registers. In a compact inspector they would be an array, which PoCL puts on the
// stack once for each item of a group. That can overflow it, so there a CPU's items write to their row at once.
#define HAS_OWN_BOUNDS (!COMPACT || ROWS_PER_SLICE == 1)
#if HAS_OWN_BOUNDS
#define BOUNDS SiteBounds*
#define RAISE_BOUND(known, value) known = max(known, value)
#else
#define BOUNDS global SiteBounds*
#define RAISE_BOUND RAISE
#endif

INLINE void note(int_interval offset, long size, global const SitePlan* plan, BOUNDS bounds, global uint* marks) {
    const long limit = plan->limit;
    long from = offset.least, to = (ulong)offset.most + size;
    if (offset.least < 0 || offset.most > limit - size) {
        if (plan->goes_beyond) RAISE_BOUND(bounds->widest, UINT_MAX);
        if (offset.most <= -size || offset.least >= limit) return;
        from = max(offset.least, 0L), to = min(min(offset.most, limit) + size, limit);
    }
    const uint shift = plan->shift, first = from >> shift, end = ((to - 1) >> shift) + 1;
    RAISE_BOUND(bounds->inverse_of_first, ~first);
    RAISE_BOUND(bounds->end, end);
    RAISE_BOUND(bounds->widest, end - first);
    if (plan->units == 0 || end - first > WIDEST_MARKED + size) return;
    const uint first_unit = plan->first_unit;
    if (end <= first_unit) return;
    const uint last_bit = min(end - first_unit, (uint)plan->units);
    for (uint bit = max(first, first_unit) - first_unit; bit < last_bit; bit = (bit | 31) + 1) {
        const uint mask = ~0U >> (32 - min(last_bit - bit, 32 - bit % 32)) << bit % 32;
        global uint* const word = marks + plan->first_word + bit / 32;
        if ((*word & mask) != mask) atomic_or(word, mask);
    }
}

// A slice's plan has the inputs, two words for the window of each index buffer, and a SitePlan for each site.
#define FIRST_SITE_WORD (INPUT_COUNT + 2 * INDEX_COUNT)
#define INPUT(number) const ulong input##number = plan[number];
#define WINDOW(number) const int_interval window##number = int_between(plan[INPUT_COUNT + 2 * number], plan[INPUT_COUNT + 2 * number + 1]);
#define NOTE(site, offset, size) note(offset, size, (global const SitePlan*)(plan + FIRST_SITE_WORD) + site, own + site, marks)

// Most work-items meet only exact integers, and a compiler that knows so drops the upper ends of their intervals. So
// `walk` first runs optimistically, and gives up at the first integer that is not exact.
#define SET_INT(variable, value)                            \
    variable = value;                                       \
    if (is_optimistic && !is_exact(variable)) return false; \
    if (is_optimistic) variable.most = variable.least

#define WALK INLINE bool walk(const bool is_optimistic, global const ulong* plan, Doubts* doubts, BOUNDS own, global uint* marks INDEX_PARAMETERS)
WALK;

INLINE bool is_corner_of_slice(uint axis, uint groups_per_slice) {
    bool is_corner = true;
    for (uint d = 0; d < 3; ++d) {
        const uint group = get_group_id(d), period = d == axis ? groups_per_slice : get_num_groups(d);
        is_corner &= group % period == 0 || (group + 1) % period == 0 || group + 1 == get_num_groups(d);
    }
    return is_corner;
}

// As Inspection::Items in runtime/inspection.cpp.
enum { ALL_ITEMS, CORNERS, SAMPLES };

// A row of results has a SiteBounds for each site, and then the most uncertain rounds of any work-item. Atomics on one
// address take turns, so a group either reduces its results in local memory first, or has one of several rows.
kernel void __chorus_inspect(global const ulong* restrict plans, global uint* results, global uint* marks, uint axis,
                             uint groups_per_slice, uint walkers, uint most_rounds, local uint* of_group INDEX_PARAMETERS) {
    const uint slice = (uint)get_group_id(axis) / groups_per_slice;
    const uint item = local_linear_id(), items = get_local_size(0) * get_local_size(1) * get_local_size(2);
    global const ulong* const plan = plans + slice * (FIRST_SITE_WORD + 6 * SITE_COUNT);
    const uint row_in_slice = (get_group_id(0) + get_group_id(1) + get_group_id(2)) % ROWS_PER_SLICE;
    global uint* const row = results + (slice * ROWS_PER_SLICE + row_in_slice) * ROW_WORDS;
#if HAS_OWN_BOUNDS
    SiteBounds own[SITE_COUNT] = {{0, 0, 0}};
#else
    BOUNDS const own = (BOUNDS)row;
#endif
    const Doubts none = {false, 0, most_rounds};
    Doubts doubts = none;
    bool must_walk = (walkers == ALL_ITEMS) | (is_corner_of_slice(axis, groups_per_slice) & ((walkers == CORNERS) | (item == items / 2)));
#if !COMPACT
    must_walk = must_walk && !walk(true, plan, &doubts, own, marks INDEX_ARGUMENTS);
#endif
    if (must_walk) {
        doubts = none;
        walk(false, plan, &doubts, own, marks INDEX_ARGUMENTS);
    }

#if ROWS_PER_SLICE == 1
    for (uint word = item; word < ROW_WORDS; word += items) of_group[word] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    local uint* const known = of_group;
#else
    global uint* const known = row;
#endif
#if HAS_OWN_BOUNDS
#if !COMPACT
#pragma unroll
#endif
    for (int site = 0; site < SITE_COUNT; ++site) {
        RAISE(known[3 * site], own[site].inverse_of_first);
        RAISE(known[3 * site + 1], own[site].end);
        RAISE(known[3 * site + 2], own[site].widest);
    }
#endif
    RAISE(known[3 * SITE_COUNT], doubts.rounds);
#if ROWS_PER_SLICE == 1
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint word = item; word < ROW_WORDS; word += items) RAISE(row[word], of_group[word]);
#endif
}
