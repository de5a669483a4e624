#include "cluster/node.hpp"

#include "base/text.hpp"
#include "core/tuning.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

namespace chorus::cluster {
namespace {

/// Identifies a card across ranks. Empty for a CPU. Ranks may see different cards, so the index comes last.
std::string card_name(const DeviceInfo& info) {
    if (info.type == "cpu") return {};
    return !info.uuid.empty()          ? info.uuid
           : !info.pci_address.empty() ? info.pci_address
                                       : std::to_string(info.index);
}

/// Runs before any driver is loaded, so that the drivers' threads stay within this rank's cores.
void take_share_of_cores(Team& team) {
    const std::vector<Core> cores = allowed_cores();
    const std::string own = fmt::format("{}", fmt::join(cores, " "));
    std::vector<Network::ControlMessage> sharers = team.network().ask_node(own);
    std::erase_if(sharers, [&](const Network::ControlMessage& other) { return other.text != own; });
    if (sharers.size() == 1 || cores.size() == 1) return;
    const auto position =
        std::ranges::find(sharers, std::uint32_t{team.rank()}, &Network::ControlMessage::from) -
        sharers.begin();
    const std::vector<Core> kept = own_cores(cores, static_cast<std::size_t>(position), sharers.size());
    for (const ThreadId thread : process_threads()) confine_thread(thread, kept);
}

}  // namespace

std::vector<Core> own_cores(std::span<const Core> cores, std::size_t position, std::size_t sharers) {
    const std::size_t first = position * cores.size() / sharers;
    const std::size_t end = std::max(first + 1, (position + 1) * cores.size() / sharers);
    const std::span kept = cores.subspan(first, end - first);
    return {kept.begin(), kept.end()};
}

std::vector<std::vector<std::string>> assign_cards(std::span<const Choice> choices) {
    std::vector<std::vector<std::string>> kept(choices.size());
    std::map<std::string, std::size_t> users;
    const auto give = [&](const std::string& card, std::size_t rank) {
        kept[rank].push_back(card);
        ++users[card];
    };
    for (const Choice& choice : choices) {
        for (const std::string& card : choice.cards) {
            if (users[card] > 0) continue;
            std::optional<std::size_t> least_served;
            for (std::size_t rank = 0; rank < choices.size(); ++rank) {
                if (std::ranges::count(choices[rank].cards, card) > 0 &&
                    (!least_served || kept[rank].size() < kept[*least_served].size()))
                    least_served = rank;
            }
            give(card, *least_served);
        }
    }
    for (std::size_t rank = 0; rank < choices.size(); ++rank) {
        if (kept[rank].empty() && !choices[rank].has_cpu)
            give(std::ranges::min(choices[rank].cards, {},
                                  [&](const std::string& card) { return users[card]; }),
                 rank);
    }
    return kept;
}

std::vector<PhysicalDevice> take_share_of_node(Team& team, const Options& options, const Providers& providers,
                                               const Log& log) {
    take_share_of_cores(team);
    for (const auto& provider : providers) provider->limit_cpu_threads(allowed_cores().size());
    std::vector<std::string> names;
    for (const PhysicalDevice& device : enumerate_devices(options, providers)) {
        if (std::ranges::count(names, card_name(device.info)) == 0) names.push_back(card_name(device.info));
    }
    std::vector<Choice> choices;
    std::size_t position = 0;
    for (const Network::ControlMessage& answer : team.network().ask_node(join(names, ","))) {
        if (answer.from == team.rank()) position = choices.size();
        Choice& choice = choices.emplace_back();
        for (const std::string_view name : split(answer.text, ',')) {
            if (name.empty()) choice.has_cpu = true;
            if (!name.empty()) choice.cards.emplace_back(name);
        }
    }
    const auto kept = assign_cards(choices);
    const auto is_own = [&](const DeviceInfo& info) {
        return info.type == "cpu" || std::ranges::count(kept[position], card_name(info)) > 0;
    };
    std::vector<PhysicalDevice> devices = enumerate_devices(options, providers, is_own, log);
    for (PhysicalDevice& device : devices) {
        const std::string name = card_name(device.info);
        const auto users =
            name.empty() ? std::ssize(choices) : std::ranges::count_if(kept, [&](const auto& cards) {
                return std::ranges::count(cards, name) > 0;
            });
        device.traits.memory.capacity =
            std::min(device.traits.memory.capacity, device.info.memory / tuning::reserved_memory_divisor *
                                                        (tuning::reserved_memory_divisor - 1) /
                                                        static_cast<Bytes>(users));
    }
    return devices;
}

}  // namespace chorus::cluster
