#pragma once

#include "base/memory.hpp"
#include "providers/device.hpp"
#include "trace/recorder.hpp"

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>

namespace chorus {

/// Host memory for buffers and staging: pinned if some device gains by that, and if pinning works.
/// Pinning takes longer than several transfers of the same bytes, so a bounded amount is kept for reuse.
/// Safe from several threads.
class HostPool {
public:
    struct Allocation {
        HostMemory memory;
        bool pinned = false;
    };

    /// Pinned memory serves every context alike, so one device pins for all. Null if none needs it.
    explicit HostPool(Device* pinner, trace::Recorder* recorder = nullptr)
        : pinner_(pinner), recorder_(recorder) {}

    enum class Kind : std::uint8_t { fastest, pageable, sparse };

    Allocation allocate(Bytes size, Kind kind = Kind::fastest);

    /// A device that has failed may never answer, so it is asked neither to pin nor to unpin.
    void stop_using(const Device& device);

private:
    struct Spare {
        HostMemory memory;
        Bytes size;
    };

    struct Spares {
        std::mutex mutex;
        std::deque<Spare> blocks;
        Bytes size = 0;
        std::atomic<bool> frozen = false;  ///< No block is made or dropped any more.

        Spare take(Bytes least);
        void keep(Spare spare);
    };

    Allocation allocate_block(Bytes size, Kind kind);

    Device* pinner_;
    trace::Recorder* recorder_;
    std::atomic<unsigned> staggered_ = 0;
    std::shared_ptr<Spares> spares_ = std::make_shared<Spares>();
};

}  // namespace chorus
