/// Divides a machine's cores and cards among the ranks that run on it, so that they do not compete.
#pragma once

#include "base/threads.hpp"
#include "cluster/team.hpp"
#include "providers/provider.hpp"

namespace chorus::cluster {

/// Divides `cores` evenly among `sharers` ranks, and returns those of the rank at `position`.
std::vector<Core> own_cores(std::span<const Core> cores, std::size_t position, std::size_t sharers);

/// The devices that one rank's options select.
struct Choice {
    std::vector<std::string> cards;
    bool has_cpu = false;
};

/// By rank, the cards that it keeps. Each card goes to one rank, and is shared only with ranks that would
/// otherwise have no device.
std::vector<std::vector<std::string>> assign_cards(std::span<const Choice> choices);

/// A collective call. Confines this process to its cores, and returns the devices that this rank keeps.
std::vector<PhysicalDevice> take_share_of_node(Team& team, const Options& options, const Providers& providers,
                                               const Log& log);

}  // namespace chorus::cluster
