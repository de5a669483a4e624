/// An allocator for records that one thread makes and another destroys at a high rate. That pattern defeats
/// malloc's per-thread caches. The pool never waits: if its lock is taken, it falls back on malloc.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <mutex>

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
            lock && count == 1 && spares.count > 0)
            return spares.blocks[--spares.count];
        return std::allocator<T>().allocate(count);
    }

    void deallocate(T* block, std::size_t count) {
        if (const std::unique_lock lock(spares.mutex, std::try_to_lock);
            lock && count == 1 && spares.count < most_kept) {
            spares.blocks[spares.count++] = block;
            return;
        }
        std::allocator<T>().deallocate(block, count);
    }

    bool operator==(const PoolAllocator&) const = default;

private:
#ifdef CHORUS_SANITIZED
    static constexpr std::size_t most_kept = 0;  // or a use after free would go unseen
#else
    static constexpr std::size_t most_kept = 256;
#endif

    struct Spares {
        std::mutex mutex;
        std::size_t count = 0;
        std::array<T*, most_kept + 1> blocks{};
    };

    /// Trivially destructible, so still usable while statics are destroyed.
    static constinit inline Spares spares{};
};

}  // namespace chorus
