#include "runtime/profile_store.hpp"

#include "base/hash.hpp"

#include <nlohmann/json.hpp>

#include <bit>

namespace chorus {
namespace {

using nlohmann::json;

constexpr int history_version = 1;

/// Only the typical value is kept, twice: enough to be trusted, and few enough for new ones to outvote soon.
json stored(const Recent& recent) {
    return std::vector(std::min<std::size_t>(recent.count(), 2), recent.typical());
}

Recent restored(const json& values) {
    Recent recent;
    for (const json& value : values) {
        if (value.get<double>() > 0) recent.add(value.get<double>());
    }
    return recent;
}

json stored(const Tendency& tendency) {
    return {{"mean", tendency.mean}, {"observations", tendency.observations}};
}

Tendency restored_tendency(const json& value) {
    return {value.at("mean"), value.at("observations")};
}

}  // namespace

std::string encode(const History& history) {
    json out{{"version", history_version},
             {"spent", history.spent},
             {"evenness", history.evenness},
             {"traffic", history.traffic},
             {"habits", json::array()}};
    for (const History::Rate& rate : history.rates) {
        out["rates"].push_back({{"per_item", stored(rate.per_item)},
                                {"at", rate.measured_at},

                                {"doubtful", rate.doubtful || rate.vague}});
    }
    for (const History::Arm& arm : history.arms) {
        out["arms"].push_back({{"per_item", stored(arm.per_item)}, {"at", arm.sampled_at}});
    }
    for (const Habit& habit : history.habits) {
        out["habits"].push_back({{"renewed", stored(habit.renewed)}, {"read_back", stored(habit.read_back)}});
    }
    return out.dump();
}

std::optional<History> decode_history(std::string_view text, std::size_t devices) {
    try {
        const json in = json::parse(text);
        History history(devices);
        if (in.at("version") != history_version || in.at("rates").size() != devices) return std::nullopt;
        history.spent = in.at("spent");
        history.evenness = in.at("evenness");
        history.traffic = in.at("traffic");
        for (std::size_t index = 0; index < history.rates.size(); ++index) {
            const json& rate = in.at("rates").at(index);
            history.rates[index] = {restored(rate.at("per_item")), rate.at("at"), rate.at("doubtful")};
        }
        for (std::size_t index = 0; index < history.arms.size(); ++index) {
            const json& arm = in.at("arms").at(index);
            history.arms[index] = {restored(arm.at("per_item")), arm.at("at")};
        }
        for (const json& habit : in.at("habits")) {
            history.habits.push_back(
                {restored_tendency(habit.at("renewed")), restored_tendency(habit.at("read_back"))});
        }
        return history;
    } catch (const json::exception&) {
        return std::nullopt;
    }
}

std::shared_ptr<GatedSite> SiteStore::site(const std::string& kernel_identity, std::uint64_t items) {
    const std::string key =
        digest({"history", machine_, kernel_identity, std::to_string(std::bit_width(items))});
    const std::lock_guard lock(mutex_);
    std::shared_ptr<GatedSite>& site = sites_[key];
    if (!site) {
        site = std::make_shared<GatedSite>(devices_);
        const auto text = cache_.load(key);
        if (auto history = text ? decode_history(*text, devices_) : std::nullopt)
            *site->history = std::move(*history);
    }
    return site;
}

void SiteStore::save(Engine& engine) const {
    std::unique_lock lock(mutex_);
    const auto sites = sites_;
    lock.unlock();
    std::vector<std::pair<std::string, History>> histories;
    engine.inspect([&] {
        for (const auto& [key, site] : sites) {
            if (site->launches + site->confined_launches > 0) histories.emplace_back(key, *site->history);
        }
    });
    for (const auto& [key, history] : histories) cache_.store(key, encode(history));
}

}  // namespace chorus
