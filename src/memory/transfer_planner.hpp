/// Plans fills and copies: between buffers, and between a buffer and the program's memory. A copy runs where
/// its source already is, or where its target is likely to be needed, so that few bytes cross a link.
#pragma once

#include "memory/copy_region.hpp"
#include "memory/demand.hpp"
#include "memory/forecast.hpp"
#include "memory/residency.hpp"

#include <deque>

namespace chorus {

class TransferPlanner {
public:
    TransferPlanner(const Topology& topology, std::deque<Directory>& buffers, std::deque<BlockTable>& blocks,
                    const Demand& demand, Mover& mover, Residency& residency, Forecast& forecast)
        : topology_(topology),
          buffers_(buffers),
          blocks_(blocks),
          demand_(demand),
          mover_(mover),
          residency_(residency),
          forecast_(forecast) {}

    void fill(BufferId id, const ByteSet& bytes, const Pattern& pattern);
    /// If it `may_guess`, a whole buffer that only the host has is copied where the target is likely to be
    /// needed.
    void copy(const CopyRegion& region, bool may_guess = false);
    /// The source must be on the host.
    void copy_on_host(const CopyRegion& region);
    /// Copies from the source's host memory, whatever that holds, to where the bytes are likely to be needed.
    void copy_from_program(const CopyRegion& region, bool may_guess);
    /// Copies to the target's host memory, straight from wherever the bytes are.
    void copy_to_program(const CopyRegion& region);
    /// Initializes these bytes of a private copy from its buffer, on the host.
    void duplicate(BufferId source, const ByteSet& bytes, BufferId target);
    /// The same on a device that has room for the copy and the buffer, which also keeps the buffer's own
    /// bytes.
    void duplicate_on(DeviceId device, BufferId source, const ByteSet& bytes, BufferId target);

private:
    void copy_rows(const CopyRegion& region);
    void copy_rows_to_host(const CopyRegion& region);
    bool copy_on_device(const Window& holder, const CopyRegion& region);
    void copy_in(MemoryId memory, const CopyRegion& region);
    void copy_where_needed(const CopyRegion& region, ByteSet& rest);
    void copy_rows_from_program(const CopyRegion& region);
    void fetch_rows(const CopyRegion& region);
    Forecast::Needs likely_needs(BufferId id);

    const Topology& topology_;
    std::deque<Directory>& buffers_;
    std::deque<BlockTable>& blocks_;
    const Demand& demand_;
    Mover& mover_;
    Residency& residency_;
    Forecast& forecast_;
};

}  // namespace chorus
