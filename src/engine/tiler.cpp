#include "engine/tiler.hpp"

#include "core/tuning.hpp"

#include <ranges>

namespace chorus {
namespace {

Bytes bytes_touched(const LaunchFootprint& footprint) {
    Bytes total = 0;
    for (const Use& use : footprint.uses) total += use.extent.size(footprint.shape.whole());
    return total;
}

/// Zeros never travel, so this frees a device of bytes that nothing will read.
std::shared_ptr<Task> discarding(EngineState& state, BufferId id, const ByteSet& bytes) {
    return std::make_shared<SimpleTask>(
        Claims{{id, bytes.hull(), Hazards::Mode::write}}, Effect{id, {}, bytes}, [&state, id, bytes] {
            state.planner().transfers().fill(id, bytes, std::make_shared<const std::vector<std::byte>>(1));
        });
}

}  // namespace

/// The tiles go to the devices in turn, which is fair only to devices of one class. Empty if they differ.
std::vector<DeviceId> Tiler::devices_for(const LaunchSpec& spec) const {
    std::vector<DeviceId> devices;
    const std::vector<double>& shares = state_.policy().shares;
    for (const DeviceId device : spec.eligible) {
        if (state_.devices()[device].zero_copy) continue;
        const DeviceId first = devices.empty() ? device : devices.front();
        if (state_.devices()[device].device_class != state_.devices()[first].device_class ||
            (!shares.empty() && shares[device] != shares[first]))
            return {};
        devices.push_back(device);
    }
    return devices;
}

Bytes Tiler::capacity_of(std::span<const DeviceId> devices) const {
    return devices.size() * state_.devices()[devices.front()].memory.capacity;
}

/// Results that are dropped cannot be used to run a launch again, so nothing is tiled where the user has
/// asked for failures to be survived.
bool Tiler::suits(const LaunchTask& launch) const {
    const Planner& planner = state_.planner();
    if (planner.demand().all_hold_all_buffers()) return false;
    const LaunchRequest& request = launch.request();
    const LaunchSpec& spec = *request.spec;
    const LaunchFootprint& footprint = *spec.footprint;
    const Policy& policy = state_.policy();
    if (policy.keep_host_copy || policy.deadline > 0 || policy.is_reproducible ||
        state_.executor().any_device_failed() || !launch.error.empty() || request.device || request.only ||
        request.delivers_first_slot || spec.whole || spec.stateful || spec.strategy != Strategy::disjoint ||
        footprint.shape.is_part() || footprint.irregular())
        return false;
    const std::vector<DeviceId> devices = devices_for(spec);
    if (devices.empty() || bytes_touched(footprint) <= capacity_of(devices)) return false;
    for (Slot slot = 0; slot < request.buffers.size(); ++slot) {
        const BufferId id = request.buffers[slot];
        if (request.view().is_on_host(slot) ||
            planner.demand().shadows(devices.front(), request.view(), slot).whole > 0 ||
            state_.records()[id].partials || planner.directory(id).sharing != HostSharing::none)
            return false;
    }
    return !footprint.has_private_copies() && !footprint.has_cross_slice_reads();
}

std::vector<Tiler::Stage> Tiler::stages() const {
    std::vector<Stage> all;
    all.reserve(chain_.size());
    for (const auto& launch : chain_) all.push_back({&launch->request()});
    return all;
}

/// The end of the slices that have no hazard with what the earlier stages have left to do.
std::uint64_t Tiler::free_until(std::span<const Stage> earlier, const Stage& stage) {
    const auto has_hazard = [&](const Stage& other, SliceRange slices) {
        for (const Use& own : stage.footprint().uses) {
            for (const Use& its : other.footprint().uses) {
                if (stage.request->buffers[own.slot] == other.request->buffers[its.slot] &&
                    (own.access != Access::read || its.access != Access::read) && !other.rest().empty() &&
                    own.extent.hull(slices).overlaps(its.extent.hull(other.rest())))
                    return true;
            }
        }
        return false;
    };
    const auto is_free = [&](std::uint64_t last) {
        return std::ranges::none_of(earlier, [&](const Stage& other) {
            return has_hazard(other, {stage.done, last + 1});
        });
    };
    const auto rest = std::views::iota(stage.rest().begin, stage.rest().end);
    return stage.done +
           static_cast<std::uint64_t>(std::ranges::partition_point(rest, is_free) - rest.begin());
}

bool Tiler::continues_chain(const LaunchTask& launch) const {
    if (chain_.empty() || chain_.size() >= tuning::longest_tiled_chain ||
        launch.request().spec->eligible != chain_.front()->request().spec->eligible)
        return false;
    std::vector<Stage> halfway = stages();
    for (Stage& stage : halfway) stage.done = stage.rest().end / 2;
    const Stage next{&launch.request()};
    return free_until(halfway, next) > next.rest().end / 4;
}

void Tiler::hold(std::shared_ptr<LaunchTask> launch, Seconds now) {
    const LaunchSpec& spec = *launch->request().spec;
    const Link& link = state_.devices()[devices_for(spec).front()].link;
    if (chain_.empty())
        due_ = now + tuning::tiling_patience * link.transfer_time(bytes_touched(*spec.footprint), 0);
    chain_.push_back(std::move(launch));
}

void Tiler::hold_removal(BufferId id, std::shared_ptr<Task> removal) {
    removals_.emplace_back(id, std::move(removal));
}

/// 0 if the launches do better one by one: each then keeps a part of its data resident, and a CPU can help.
std::uint64_t Tiler::tile_count() const {
    const LaunchSpec& first = *chain_.front()->request().spec;
    const std::vector<DeviceId> devices = devices_for(first);
    const double resident = real(capacity_of(devices)) * (1 - 1 / real(tuning::streaming_memory_divisor));
    const double streamed = real(chain_.size()) * (1 - resident / real(bytes_touched(*first.footprint)));
    if (streamed <= (devices.size() < first.eligible.size() ? tuning::passes_to_tile_beside_cpu : 1))
        return 0;

    // A tile holds its part of each buffer that lasts, and the windows of the one launch that is running.
    std::map<BufferId, Bytes> lasting;
    Bytes total = 0;
    std::uint64_t slices = UINT64_MAX;
    for (const Stage& stage : stages()) {
        slices = std::min(slices, stage.rest().end);
        total = std::max(total, bytes_touched(stage.footprint()));
        for (const Use& use : stage.footprint().uses) {
            Bytes& most = lasting[stage.request->buffers[use.slot]];
            most = std::max(most, use.extent.size(stage.rest()));
        }
    }
    for (const auto& [id, removal] : removals_) lasting.erase(id);
    for (const auto& [id, bytes] : lasting) total += bytes;
    const Bytes room = capacity_of(devices) / devices.size() / tuning::chunks_in_memory;
    const std::uint64_t count = divide_up(total, std::max<Bytes>(room, 1));
    return count <= slices * tuning::chunks_in_memory ? std::min(count, slices) : 0;
}

void Tiler::add_tiles(std::uint64_t count, std::deque<std::shared_ptr<Task>>& tasks) const {
    const std::vector<DeviceId> devices = devices_for(*chain_.front()->request().spec);
    std::vector<Stage> all = stages();
    std::map<BufferId, ByteSet>
        unwanted;  // of the buffers that are to be removed, the bytes that the chain has written
    for (const auto& [id, removal] : removals_) unwanted[id];
    const auto is_unfinished = [](const Stage& stage) { return !stage.rest().empty(); };
    for (std::size_t tile = 0; std::ranges::any_of(all, is_unfinished); ++tile) {
        for (std::size_t index = 0; index < all.size(); ++index) {
            Stage& stage = all[index];
            const SliceRange slices{stage.done, std::min(stage.done + divide_up(stage.rest().end, count),
                                                         free_until(std::span(all).first(index), stage))};
            if (slices.empty()) continue;
            stage.done = slices.end;
            tasks.push_back(LaunchTask::part_of(chain_[index], slices, devices[tile % devices.size()]));
            for (const Use& use : stage.footprint().uses) {
                const auto entry = unwanted.find(stage.request->buffers[use.slot]);
                if (entry != unwanted.end() && use.access != Access::read)
                    entry->second.add(use.extent.hull(slices));
            }
        }
        for (auto& [id, written] : unwanted) {
            ByteSet dead = written;
            for (const Stage& stage : all | std::views::filter(is_unfinished)) {
                const auto slot = static_cast<Slot>(std::ranges::find(stage.request->buffers, id) -
                                                    stage.request->buffers.begin());
                dead.remove(stage.footprint().hull(slot, stage.rest()));
            }
            written.remove(dead);
            if (!dead.empty()) tasks.push_back(discarding(state_, id, dead));
        }
    }
}

std::deque<std::shared_ptr<Task>>& Tiler::release() {
    if (chain_.empty()) return released_;
    std::deque<std::shared_ptr<Task>> tasks = released_;
    if (const std::uint64_t count = tile_count(); count > 1) {
        add_tiles(count, tasks);
        for (const auto& task : tasks) task->is_tile = true;
    } else {
        tasks.insert(tasks.end(), chain_.begin(), chain_.end());
    }
    for (const auto& [id, removal] : removals_) tasks.push_back(removal);
    released_.swap(tasks);
    chain_.clear();
    removals_.clear();
    return released_;
}

}  // namespace chorus
