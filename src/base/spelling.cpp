#include "base/spelling.hpp"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

namespace chorus {
namespace {

std::size_t edits_between(std::string_view a, std::string_view b) {
    std::vector<std::size_t> row(b.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char letter : a) {
        std::size_t diagonal = row[0]++;
        for (std::size_t at = 1; at < row.size(); ++at) {
            const std::size_t replacing = diagonal + (letter == b[at - 1] ? 0 : 1);
            diagonal = std::exchange(row[at], std::min({replacing, row[at] + 1, row[at - 1] + 1}));
        }
    }
    return row.back();
}

}  // namespace

std::string suggestion(std::string_view typed, std::span<const std::string> known) {
    const auto edits = [&](const std::string& word) { return edits_between(typed, word); };
    const auto nearest = std::ranges::min_element(known, {}, edits);
    if (nearest == known.end() || edits(*nearest) > (typed.size() > 3 ? 2U : 1U)) return {};
    return ". Did you mean " + *nearest + '?';
}

}  // namespace chorus
