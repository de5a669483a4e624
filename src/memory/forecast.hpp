#pragma once

#include "base/small_vector.hpp"
#include "core/step.hpp"

#include <map>
#include <optional>
#include <vector>

namespace chorus {

/// Guesses where the bytes that a program writes into a buffer will be needed: wherever the launch that
/// followed its last write needed them. A wrong guess costs a copy, never a result.
class Forecast {
public:
    struct Need {
        DeviceIndex place;  ///< A device, or the host.
        ByteRange range;
    };
    using Needs = SmallVector<Need, 2>;

    /// The program is writing to the buffer. Null if there is nothing to go by.
    const Needs* written(BufferId id, Bytes buffer_size);
    void needed(BufferId id, Need need);
    /// A launch that named the buffer has been planned. One that only measures devices sets no precedent.
    void launch_planned(BufferId id, Bytes buffer_size, bool typical);
    void forget(BufferId id);

private:
    struct Record {
        std::optional<Needs> expected;
        std::optional<Needs> heard;  ///< Only between a write and the end of the next launch.
    };

    std::vector<Record> buffers_;
    std::map<Bytes, Needs> by_size_;  ///< For programs that make new buffers in every round.
};

}  // namespace chorus
