/// The coherence directory: which memories hold the current value of each byte of a buffer.
#pragma once

#include "base/memory.hpp"
#include "core/byte_set.hpp"
#include "core/step.hpp"
#include "memory/coverage.hpp"
#include "memory/forecast.hpp"
#include "memory/hazards.hpp"
#include "memory/registrations.hpp"

#include <list>
#include <vector>

namespace chorus {

/// A buffer's memory on the host.
struct HostAllocation {
    HostMemory memory;
    std::optional<PinningDomain> pinned_for{};
};

/// The part of a buffer that a device's memory holds in one block.
struct Window : Coverage {
    MemoryId memory;
    BlockId block;
    ByteSet current{};  ///< Always empty in a view, whose bytes are the host's.
    bool view = false;
    std::uint64_t changed_by = 0;  ///< The latest task to plan a copy into it, or its eviction.
};

/// Bytes known to hold a repeated pattern. They are made wherever they are needed, and never travel.
struct Filled {
    ByteSet bytes;
    Pattern pattern;
};

/// Whether the program uses a buffer's host memory without maps or copies, as a CPU's own driver allows.
enum class HostSharing : std::uint8_t {
    none,
    input,  ///< Kernels only read the buffer, so it may lie in read-only pages.
    full,
};

/// What a buffer is for, as far as that changes how devices hold it.
enum class Purpose : std::uint8_t {
    data,
    private_copy,  ///< Its windows cover only what their device touches.
    used_once,     ///< Its blocks are not kept as spares.
};

/// A buffer's state after all planned steps. Invariant: every byte is on the host, in a window, or filled.
struct Directory {
    Bytes size = 0;
    HostAllocation host{};
    ByteSet on_host{};
    Hazards host_hazards{};
    std::optional<Registrations>
        registrations{};          ///< From the first staged copy for a memory that `pins_in_place`.
    std::list<Window> windows{};  ///< A list, because planning holds on to windows while it evicts others.
    std::vector<Filled> fills{};
    HostSharing sharing = HostSharing::none;
    Purpose purpose = Purpose::data;
    Forecast::Record forecast{};
    struct LastUse {
        std::uint64_t launch = 0;  ///< Counts from 1 the launches that began while memory was short.
        Bytes bytes = 0;
    } last_use{};
    bool is_hidden = false;  ///< Only steps touch its host memory, which may therefore be freed in parts.
    std::uint64_t resident_launches = 0;  ///< Those that have left a hidden buffer on the devices.
    std::uint64_t host_changed_by = 0;  ///< The latest task to plan a copy or a fill that adds to `on_host`.

    /// Makes `holder`, which is `on_host` or a window's `current`, the only place that has these bytes.
    void written(const ByteSet& bytes, ByteSet& holder);
    void filled(const ByteSet& bytes, const Pattern& pattern);

    /// A kernel gives the window the value that other memories have already. The memory's other windows may
    /// still be waiting for that kernel, so they lose the bytes.
    void replicated(const ByteSet& bytes, Window& window, std::uint64_t task);
    /// Invalidates these bytes everywhere but in `except`. The caller must restore the invariant.
    void invalidate(const ByteSet& bytes, const ByteSet* except = nullptr);

    /// Those of `bytes` that would have to cross a link to `memory`.
    ByteSet absent_from(MemoryId memory, ByteSet bytes) const;
    ByteSet absent_from_host(ByteSet bytes) const;
    /// Whether none of `bytes` is absent from `memory`.
    bool has_in(MemoryId memory, const ByteSet& bytes) const;

    /// Whether each place holds `range` in a few ranges at most, and no fill pattern covers any of it.
    bool is_unfragmented(ByteRange range) const;

    /// The bytes that would be lost with this window.
    ByteSet held_only_by(const Window& window) const;

private:
    ByteSet without_fills(ByteSet bytes) const;
};

}  // namespace chorus
