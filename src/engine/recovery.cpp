#include "engine/recovery.hpp"

#include "base/text.hpp"
#include "engine/engine_state.hpp"

#include <algorithm>

namespace chorus {

void Recovery::reset_buffer(BufferId id, Bytes size, std::uint64_t sequence) {
    if (id >= records_.size()) records_.resize(id + 1);
    records_[id] = {.size = size, .settled = std::max(sequence, records_[id].settled)};
}

void Recovery::note_writer(BufferId id, const std::shared_ptr<const LaunchSpec>& spec, Slot slot) {
    if (records_[id].writer != spec) records_[id].writer = spec;
    records_[id].slot = slot;
}

void Recovery::finished(const Task& task) {
    for (const Claim& claim : task.claims) {
        std::uint64_t& settled = records_[claim.buffer].settled;
        if (claim.mode == Hazards::Mode::write) settled = std::max(settled, task.sequence);
    }
}

void Recovery::lose(BufferId id, const ByteSet& bytes, const std::string& cause) {
    if (bytes.empty()) return;
    if (records_[id].lost.empty()) records_[id].cause = cause;
    records_[id].lost.add(bytes);
}

bool Recovery::can_run_again(const Task& task, std::span<Task* const> later) const {
    if (task.announced || !task.is_repeatable()) return false;
    if (state_.balancer.policy().keep_host_copy) return true;  // nothing on its bytes was planned after it
    return std::ranges::none_of(task.claims, [&](const Claim& claim) {
        const auto may_have_overwritten = [&](const Task* other) {
            return std::ranges::any_of(other->claims, [&](const Claim& its) {
                return its.buffer == claim.buffer && its.mode == Hazards::Mode::write &&
                       its.range.overlaps(claim.range);
            });
        };
        return records_[claim.buffer].settled > task.sequence ||
               (claim.buffer == state_.address_space && claim.mode == Hazards::Mode::read &&
                std::ranges::any_of(later, may_have_overwritten));
    });
}

/// A kept chunk comes before all work that is redone. So it must have no hazard with the work that earlier
/// tasks redo, and its results must have survived.
void Recovery::keep_finished_chunks(std::span<Task* const> interrupted) {
    std::map<BufferId, Touched> redone;
    const auto may_keep = [&](std::span<const Effect> effects) {
        return std::ranges::all_of(effects, [&](const Effect& effect) {
            const Touched& earlier = redone[effect.buffer];
            return (effect.needed & earlier.written).empty() && (effect.written & earlier.written).empty() &&
                   (effect.written & earlier.needed).empty() &&
                   (effect.written & records_[effect.buffer].lost).empty();
        });
    };
    for (Task* task : interrupted) {
        task->keep_finished_chunks(may_keep);
        for (const Effect& effect : task->effects()) {
            redone[effect.buffer].needed.add(effect.needed);
            redone[effect.buffer].written.add(effect.written);
        }
    }
}

std::vector<DeviceIndex> Recovery::roll_back(std::span<Task* const> interrupted) {
    any_ = true;
    const Executor::FailureState failure = state_.executor.take_failure();
    Planner& planner = state_.planner;
    for (const DeviceIndex device : failure.failed_devices) planner.drop_device(device);
    for (const auto& [id, damage] : failure.damage) planner.distrust(id, damage.on_host, damage.on_devices);
    for (BufferId id = 0; id < records_.size(); ++id) lose(id, planner.adopt_orphans(id), failure.cause);

    if (std::ranges::any_of(interrupted, &Task::has_overwritten_its_input)) keep_finished_chunks(interrupted);
    for (std::size_t index = interrupted.size(); index-- > 0;) {
        Task& task = *interrupted[index];
        // What failed without a device to blame would only fail again.
        const bool again = (task.error.empty() || !failure.failed_devices.empty()) &&
                           can_run_again(task, interrupted.subspan(index + 1));
        for (const Effect& effect : task.effects()) lose(effect.buffer, effect.written, failure.cause);
        if (again) {
            for (const auto& [id, bytes] : task.restore()) records_[id].lost.remove(bytes);
            task.error.clear();
        } else if (task.error.empty()) {
            task.error = failure.cause;
        }
    }
    return failure.failed_devices;
}

bool Recovery::check(Task& task) {
    const std::vector<Effect> effects = task.effects();
    if (task.error.empty()) task.error = task.obstacle();
    std::string cause = task.error;
    for (const Effect& effect : effects) {
        if (effect.buffer == state_.address_space && task.sequence >= program_knows_from_) continue;
        if (!task.error.empty() || (records_[effect.buffer].lost & effect.needed).empty()) continue;
        task.error = describe_loss(effect.buffer);
        cause = records_[effect.buffer].cause;
    }
    for (const Effect& effect : effects) {
        if (task.error.empty()) {
            records_[effect.buffer].lost.remove(effect.written);
        } else {
            lose(effect.buffer, effect.written, cause);
            if (effect.buffer == state_.address_space) program_knows_from_ = state_.next_sequence;
        }
    }
    return task.error.empty();
}

std::string Recovery::describe_loss(BufferId id) const {
    const Record& record = records_[id];
    if (id == state_.address_space)
        return "an earlier read into the same memory has not happened: " + record.cause;
    const std::string name = record.writer
                                 ? fmt::format("the buffer that {} wrote as {}", record.writer->name,
                                               record.writer->slot_names[record.slot])
                                 : "a buffer of " + format_bytes(record.size);
    return fmt::format("the contents of {} are lost: {}", name, record.cause);
}

}  // namespace chorus
