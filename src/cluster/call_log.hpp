/// The calls that a rank has made since all ranks last agreed. Every rank must make the same calls, and
/// comparing logs finds the first one that differs.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace chorus::cluster {

class CallLog {
public:
    /// Follows "rank 3" in a message, such as "launches blur over 640x480". Repeated launches share one.
    using CallName = std::shared_ptr<const std::string>;

    /// `details` is a hash of everything else that must be the same on every rank.
    void add(CallName name, std::uint64_t details);

    /// A hash of all calls so far.
    std::uint64_t digest() const { return digest_; }
    std::uint64_t count() const { return agreed_ + calls_.size(); }
    std::size_t unconfirmed() const { return calls_.size(); }
    void confirm();

    /// The log as text, for another rank's `first_difference`.
    std::string serialize() const;
    /// An error message. Empty if the two logs agree as far as both go.
    std::string first_difference(std::uint32_t own_rank, std::uint32_t other_rank,
                                 std::string_view other_log) const;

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
