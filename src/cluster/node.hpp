/// How the ranks on one machine divide it.
#pragma once

#include "base/threads.hpp"
#include "cluster/team.hpp"
#include "providers/provider.hpp"

namespace chorus::cluster {

/// Of a set of cores that `sharers` ranks may all use, those of the one at `position`.
std::vector<Core> own_cores(std::span<const Core> cores, std::size_t position, std::size_t sharers);

/// What a rank on a machine has chosen.
struct Choice {
    std::vector<std::string> cards;
    bool has_cpu = false;
};

/// By rank, the cards that it keeps. Each card goes to one rank, and is shared only with ranks that would
/// otherwise have no device.
std::vector<std::vector<std::string>> assign_cards(std::span<const Choice> choices);

/// Confines this process to its part of the cores, and gives its part of the chosen devices.
std::vector<PhysicalDevice> take_share_of_node(Team& team, const Options& options, const Providers& providers,
                                               const Log& log);

}  // namespace chorus::cluster
