/// An allocator for records and short arrays that one thread makes and another destroys at a high rate. That
/// pattern defeats malloc's per-thread caches, and makes the threads fight over its lock. The pool never
/// waits: if its own lock is taken, it falls back on malloc.
#pragma once

#include "base/units.hpp"

#include <array>
#include <cstddef>
#include <memory>
#include <mutex>
#include <utility>

namespace chorus {

template <class T>
class PoolAllocator {
public:
    using value_type = T;  // NOLINT(readability-identifier-naming)

    PoolAllocator() = default;

    template <class Other>
    explicit PoolAllocator(const PoolAllocator<Other>& /*other*/) {}

    T* allocate(std::size_t count) {
        if (const std::unique_lock lock(spares.mutex, std::try_to_lock);
            lock && is_pooled(count) && spares.by_count[count] != nullptr) {
            spares.bytes -= count * sizeof(T);
            FreeBlock*& first = spares.by_count[count];
            return reinterpret_cast<T*>(std::exchange(first, first->next));
        }
        return std::allocator<T>().allocate(count);
    }

    void deallocate(T* block, std::size_t count) {
        static_assert(sizeof(T) >= sizeof(FreeBlock) && alignof(T) >= alignof(FreeBlock));
        if (const std::unique_lock lock(spares.mutex, std::try_to_lock);
            lock && is_pooled(count) && spares.bytes + count * sizeof(T) <= most_kept) {
            spares.bytes += count * sizeof(T);
            spares.by_count[count] = ::new (static_cast<void*>(block)) FreeBlock{spares.by_count[count]};
            return;
        }
        std::allocator<T>().deallocate(block, count);
    }

    bool operator==(const PoolAllocator&) const = default;

private:
    static constexpr std::size_t longest_array = 64;
#ifdef CHORUS_SANITIZED
    static constexpr Bytes most_kept = 0;  // or a use after free would go unseen
#else
    /// Enough for the thousands of short launches that a program may be ahead of its device.
    static constexpr Bytes most_kept = 24 * mebibyte;
#endif

    struct FreeBlock {
        FreeBlock* next;
    };

    struct Spares {
        std::mutex mutex;
        Bytes bytes = 0;
        std::array<FreeBlock*, longest_array + 1> by_count{};
    };

    static bool is_pooled(std::size_t count) { return count > 0 && count <= longest_array; }

    /// Trivially destructible, so still usable while statics are destroyed.
    static constinit inline Spares spares{};
};

}  // namespace chorus
