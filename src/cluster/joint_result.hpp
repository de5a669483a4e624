/// A byte range that several ranks may write in one launch. Each rank's buffer serves as its private copy,
/// and an all-reduce then leaves the same result on every rank.
#pragma once

#include "cluster/exchanger.hpp"

namespace chorus::cluster {

class JointResult {
public:
    /// Construct before the launch, once every rank has the old bytes. For an accumulation, one rank
    /// `keeps_old` values and the others start from the identity.
    JointResult(Engine& engine, const BufferRef& buffer, ByteRange range, const Use& use,
                const LaunchRequest& request, bool keeps_old);

    /// A collective call after the launch. Waits for the launch to finish.
    void join(Exchanger& exchanger) const;

private:
    std::span<std::byte> on_host(Access access) const;

    Engine& engine_;
    BufferRef buffer_;
    ByteRange range_;
    Bytes element_;
    Network::Combine combine_;
    std::vector<std::byte> before_;  ///< Empty unless changes are merged.
};

}  // namespace chorus::cluster
