#include "runtime/profile_store.hpp"

#include "base/hash.hpp"

#include <nlohmann/json.hpp>

#include <bit>

namespace chorus {
namespace {

using nlohmann::json;

constexpr int model_version = 3;

/// At most two samples are claimed: enough to be trusted, yet soon outvoted by new ones.
json stored(const Estimate& estimate) {
    return {estimate.mean, estimate.variance, std::min(estimate.count, 2U)};
}

Estimate restored(const json& value) {
    return {value.at(0), value.at(1), value.at(2)};
}

json stored(const std::vector<PerformanceModel::Timing>& timings) {
    json list = json::array();
    for (const PerformanceModel::Timing& timing : timings)
        list.push_back({{"estimate", stored(timing)}, {"at", timing.measured_at}});
    return list;
}

void restore(const json& list, std::vector<PerformanceModel::Timing>& timings) {
    for (std::size_t index = 0; index < timings.size(); ++index) {
        const Estimate estimate = restored(list.at(index).at("estimate"));
        if (estimate.mean > 0 && estimate.variance >= 0) timings[index] = {estimate, list.at(index).at("at")};
    }
}

}  // namespace

std::string encode(const PerformanceModel& model) {
    json out{{"version", model_version},
             {"spent", model.spent},
             {"evenness", model.evenness},
             {"period", model.last_loop.period},
             {"is_split", model.last_loop.is_split},
             {"backoff", model.speculation.level()},
             {"rates", stored(model.rates)},
             {"loop_times", stored(model.loop_times)},
             {"traffic", json::array()}};
    for (const HostTraffic& traffic : model.host_traffic)
        out["traffic"].push_back(
            {{"renewed", stored(traffic.renewed)}, {"read_back", stored(traffic.read_back)}});
    return out.dump();
}

std::optional<PerformanceModel> decode_model(std::string_view text, std::size_t devices) {
    try {
        const json in = json::parse(text);
        if (in.at("version") != model_version || in.at("rates").size() != devices) return std::nullopt;
        PerformanceModel model(devices);
        model.spent = in.at("spent");
        model.evenness = in.at("evenness");
        model.last_loop = {std::min(in.at("period").get<std::uint64_t>(), tuning::longest_step),
                           in.at("is_split")};
        model.speculation = Backoff(in.at("backoff").get<unsigned>());
        restore(in.at("rates"), model.rates);
        restore(in.at("loop_times"), model.loop_times);
        for (const json& traffic : in.at("traffic"))
            model.host_traffic.push_back(
                {restored(traffic.at("renewed")), restored(traffic.at("read_back"))});
        return model;
    } catch (const json::exception&) {
        return std::nullopt;
    }
}

std::shared_ptr<ThrottledProfile> ProfileStore::profile(const std::string& kernel_identity,
                                                        std::uint64_t items) {
    const std::string key =
        digest({"history", machine_, kernel_identity, std::to_string(std::bit_width(items))});
    const std::lock_guard lock(mutex_);
    std::shared_ptr<ThrottledProfile>& profile = profiles_[key];
    if (!profile) {
        profile = std::make_shared<ThrottledProfile>(devices_);
        const auto text = cache_.load(key);
        if (auto model = text ? decode_model(*text, devices_) : std::nullopt)
            static_cast<PerformanceModel&>(*profile->model) = std::move(*model);
    }
    return profile;
}

void ProfileStore::save(Engine& engine) {
    std::unique_lock lock(mutex_);
    const auto profiles = profiles_;
    lock.unlock();
    std::vector<std::pair<std::string, PerformanceModel>> models;
    engine.inspect([&] {
        for (const auto& [key, profile] : profiles) {
            const std::uint64_t launches = profile->launches + profile->confined_launches;
            if (launches > std::exchange(saved_launches_[key], launches))
                models.emplace_back(key, *profile->model);
        }
    });
    for (const auto& [key, model] : models) cache_.store(key, encode(model));
}

}  // namespace chorus
