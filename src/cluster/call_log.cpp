#include "cluster/call_log.hpp"

#include "base/hash.hpp"
#include "base/text.hpp"

#include <fmt/core.h>

namespace chorus::cluster {

void CallLog::add(CallName name, std::uint64_t details) {
    digest_ = mix(mix(digest_, details), *name);
    calls_.push_back({std::move(name), digest_});
}

void CallLog::confirm() {
    agreed_ = count();
    calls_.clear();
}

std::string CallLog::serialize() const {
    std::string text = std::to_string(agreed_);
    for (const Call& call : calls_) text += fmt::format("\n{} {}", call.digest, printable(*call.name));
    return text;
}

std::string CallLog::first_difference(std::uint32_t own_rank, std::uint32_t other_rank,
                                      std::string_view other_log) const {
    const std::vector<std::string_view> lines = split(other_log, '\n');
    if (parse_number<std::uint64_t>(lines.front()) != agreed_) return {};  // one of the two is out of date
    for (std::size_t index = 0; index < std::min(calls_.size(), lines.size() - 1); ++index) {
        const std::string_view line = lines[index + 1];
        const std::size_t gap = line.find(' ');
        if (parse_number<std::uint64_t>(line.substr(0, gap)) == calls_[index].digest) continue;
        const std::string_view theirs = line.substr(gap + 1);
        const std::string& ours = *calls_[index].name;
        return fmt::format(
            "the ranks differ at call {}: rank {} {}, but rank {} {}. Every rank must make the same calls, "
            "with the same arguments, in the same order",
            agreed_ + index + 1, own_rank, ours, other_rank,
            theirs == ours ? "does so with other arguments" : theirs);
    }
    return {};
}

}  // namespace chorus::cluster
