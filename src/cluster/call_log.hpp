#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace chorus::cluster {

/// What a rank has been asked to do since all ranks were last known to agree.
class CallLog {
public:
    /// Goes after "rank 3", such as "launches blur over 640x480". Launches in a loop share one.
    using CallName = std::shared_ptr<const std::string>;

    /// `details` is a hash of all else that must be the same on every rank.
    void add(CallName name, std::uint64_t details);

    /// Of all calls so far.
    std::uint64_t digest() const { return digest_; }
    std::uint64_t count() const { return agreed_ + calls_.size(); }
    std::size_t unconfirmed() const { return calls_.size(); }
    void confirm();

    /// For another rank's `first_difference`.
    std::string account() const;
    /// In words. Empty if the two agree as far as both go.
    std::string first_difference(std::uint32_t own_rank, std::uint32_t other_rank,
                                 std::string_view account) const;

private:
    struct Call {
        CallName name;
        std::uint64_t digest;
    };

    std::uint64_t agreed_ = 0;
    std::uint64_t digest_ = 0;
    std::vector<Call> calls_;
};

}  // namespace chorus::cluster
