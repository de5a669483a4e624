#pragma once

#include "cluster/exchanger.hpp"

namespace chorus::cluster {

/// Bytes that several ranks may write in one launch. Each rank's buffer serves as its private copy, and a
/// reduction then leaves the same result in all.
class JointResult {
public:
    /// Before the launch, when every rank has the old bytes. Where they are accumulated into, one rank
    /// `keeps_old` values and the others start from nothing.
    JointResult(Engine& engine, const BufferRef& buffer, ByteRange range, const Use& use,
                const LaunchRequest& request, bool keeps_old);

    /// After it, on every rank. It waits for the launch.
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
