/// Guesses where the bytes that a program writes into a buffer will be needed: wherever the launch that
/// followed its last write needed them. A wrong guess costs a copy, never a result.
#pragma once

#include "base/small_vector.hpp"
#include "core/step.hpp"

#include <map>
#include <optional>

namespace chorus {

class Forecast {
public:
    struct Need {
        MemoryId memory;
        ByteRange range;
    };
    using Needs = SmallVector<Need, 2>;

    /// What is known of one buffer.
    struct Record {
        std::optional<Needs> expected;
        std::optional<Needs> observed;  ///< Only between a write and the end of the next launch.
    };

    /// Call when the program writes to the buffer. Returns the expected needs, or null if none are known.
    const Needs* written(Record& record, Bytes buffer_size) const;
    static void needed(Record& record, Need need);
    /// Call once a launch that names the buffer is planned. Only a `typical` launch sets a precedent.
    void launch_planned(Record& record, Bytes buffer_size, bool typical);

private:
    std::map<Bytes, Needs> by_size_;  ///< For programs that make new buffers in every round.
};

}  // namespace chorus
