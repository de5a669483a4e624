/// The two ends of a copy between buffers. The boxes differ only in position and pitch.
#pragma once

#include "base/small_vector.hpp"
#include "core/step.hpp"

namespace chorus {

struct CopyRegion {
    BufferId source = 0;
    Box from;
    BufferId target = 0;
    Box to;

    /// The parts that start from these bytes of the source: whole rows, and a partial row at either end.
    SmallVector<CopyRegion, 3> leaving(ByteRange range) const { return cut(from, range); }
    /// The parts that end in these bytes of the target.
    SmallVector<CopyRegion, 3> landing(ByteRange range) const { return cut(to, range); }

private:
    SmallVector<CopyRegion, 3> cut(const Box& end, ByteRange range) const;
};

}  // namespace chorus
