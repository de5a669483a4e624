#pragma once

#include "memory/hazards.hpp"
#include "core/step.hpp"
#include "core/byte_set.hpp"

#include <list>
#include <vector>

namespace chorus {

/// A stretch of a buffer that has a block on a device.
struct Window {
    DeviceIndex device;
    BlockId block;
    ByteRange range;
    ByteSet current{};  ///< Always empty in a view, whose bytes are the host's.
    bool view = false;
};

/// Bytes known to hold a repeated pattern. They are made wherever they are needed, and never travel.
struct Filled {
    ByteSet bytes;
    Pattern pattern;
};

/// Whether the program uses a buffer's host memory as it would under a CPU's own driver, with no maps or
/// copies.
enum class HostSharing : std::uint8_t {
    none,
    input,  ///< Kernels only read it, so it may lie in pages that nothing can be downloaded to.
    full,
};

/// Which places hold the current value of each byte of one buffer, once all planned steps have run.
/// Invariant: every byte is on the host, in a window, or filled.
struct Directory {
    Bytes size = 0;
    Bytes alignment = 0;  ///< Of the host memory.
    bool pinned = false;
    ByteSet on_host{};
    Hazards host_hazards{};
    std::list<Window> windows{};  ///< A list, because planning holds on to windows while it evicts others.
    std::vector<Filled> fills{};
    HostSharing sharing = HostSharing::none;

    /// Makes `holder`, which is `on_host` or a window's `current`, the only place that has these bytes.
    void written(const ByteSet& bytes, ByteSet& holder);
    void filled(const ByteSet& bytes, const Pattern& pattern);
    /// Leaves these bytes nowhere but in `except`. The caller must see to the invariant.
    void invalidate(const ByteSet& bytes, const ByteSet* except = nullptr);

    /// Those of `bytes` that would have to cross the link to `device`.
    ByteSet absent_from(DeviceIndex device, ByteSet bytes) const;
    ByteSet absent_from_host(ByteSet bytes) const;

    /// Whether each place holds `range` in a few stretches at most, and none of it is only a pattern.
    bool is_unfragmented(ByteRange range) const;

    /// The bytes that would be lost with this window.
    ByteSet held_only_by(const Window& window) const;

private:
    ByteSet without_fills(ByteSet bytes) const;
};

}  // namespace chorus
