#include "engine/recovery.hpp"

#include "base/text.hpp"
#include "engine/engine_state.hpp"

#include <algorithm>

namespace chorus {

void Losses::reset_buffer(BufferId id, Bytes size, std::uint64_t sequence) {
    if (id >= records_.size()) records_.resize(id + 1);
    records_[id] = {.size = size, .settled = std::max(sequence, records_[id].settled)};
}

void Losses::note_writer(BufferId id, const std::shared_ptr<const LaunchSpec>& spec, Slot slot) {
    if (records_[id].writer != spec) records_[id].writer = spec;
    records_[id].slot = slot;
}

void Losses::finished(const Operation& operation) {
    for (const Claim& claim : operation.claims) {
        std::uint64_t& settled = records_[claim.buffer].settled;
        if (claim.mode == Hazards::Mode::write) settled = std::max(settled, operation.sequence);
    }
}

void Losses::lose(BufferId id, const ByteSet& bytes, const std::string& cause) {
    if (bytes.empty()) return;
    if (records_[id].lost.empty()) records_[id].cause = cause;
    records_[id].lost.add(bytes);
}

bool Losses::can_run_again(const Operation& operation, std::span<Operation* const> later) const {
    if (operation.announced || !operation.is_repeatable()) return false;
    if (machinery_.balancer.policy().keep_host_copy)
        return true;  // nothing on its bytes was planned after it
    return std::ranges::none_of(operation.claims, [&](const Claim& claim) {
        const auto may_have_overwritten = [&](const Operation* other) {
            return std::ranges::any_of(other->claims, [&](const Claim& its) {
                return its.buffer == claim.buffer && its.mode == Hazards::Mode::write &&
                       its.range.overlaps(claim.range);
            });
        };
        return records_[claim.buffer].settled > operation.sequence ||
               (claim.buffer == machinery_.address_space && claim.mode == Hazards::Mode::read &&
                std::ranges::any_of(later, may_have_overwritten));
    });
}

/// A kept piece comes before all work that is redone. So it must have no hazard with the work that earlier
/// operations redo, and its results must have survived.
void Losses::keep_finished_pieces(std::span<Operation* const> interrupted) {
    std::map<BufferId, Touched> redone;
    const auto may_keep = [&](std::span<const Effect> effects) {
        return std::ranges::all_of(effects, [&](const Effect& effect) {
            const Touched& earlier = redone[effect.buffer];
            return (effect.needed & earlier.written).empty() && (effect.written & earlier.written).empty() &&
                   (effect.written & earlier.needed).empty() &&
                   (effect.written & records_[effect.buffer].lost).empty();
        });
    };
    for (Operation* operation : interrupted) {
        operation->keep_finished_pieces(may_keep);
        for (const Effect& effect : operation->effects()) {
            redone[effect.buffer].needed.add(effect.needed);
            redone[effect.buffer].written.add(effect.written);
        }
    }
}

std::vector<DeviceIndex> Losses::take_stock(std::span<Operation* const> interrupted) {
    any_ = true;
    const Executor::Wreckage wreckage = machinery_.executor.clear_wreckage();
    Planner& planner = machinery_.planner;
    for (const DeviceIndex device : wreckage.failed_devices) planner.drop_device(device);
    for (const auto& [id, damage] : wreckage.damage) planner.distrust(id, damage.on_host, damage.on_devices);
    for (BufferId id = 0; id < records_.size(); ++id) lose(id, planner.adopt_orphans(id), wreckage.cause);

    if (std::ranges::any_of(interrupted, &Operation::has_overwritten_its_input))
        keep_finished_pieces(interrupted);
    for (std::size_t index = interrupted.size(); index-- > 0;) {
        Operation& operation = *interrupted[index];
        // What failed without a device to blame would only fail again.
        const bool again = (operation.error.empty() || !wreckage.failed_devices.empty()) &&
                           can_run_again(operation, interrupted.subspan(index + 1));
        for (const Effect& effect : operation.effects()) lose(effect.buffer, effect.written, wreckage.cause);
        if (again) {
            for (const auto& [id, bytes] : operation.restore()) records_[id].lost.remove(bytes);
            operation.error.clear();
        } else if (operation.error.empty()) {
            operation.error = wreckage.cause;
        }
    }
    return wreckage.failed_devices;
}

bool Losses::check(Operation& operation) {
    const std::vector<Effect> effects = operation.effects();
    if (operation.error.empty()) operation.error = operation.obstacle();
    std::string cause = operation.error;
    for (const Effect& effect : effects) {
        if (effect.buffer == machinery_.address_space && operation.sequence >= program_knows_from_) continue;
        if (!operation.error.empty() || (records_[effect.buffer].lost & effect.needed).empty()) continue;
        operation.error = describe_loss(effect.buffer);
        cause = records_[effect.buffer].cause;
    }
    for (const Effect& effect : effects) {
        if (operation.error.empty()) {
            records_[effect.buffer].lost.remove(effect.written);
        } else {
            lose(effect.buffer, effect.written, cause);
            if (effect.buffer == machinery_.address_space) program_knows_from_ = machinery_.next_sequence;
        }
    }
    return operation.error.empty();
}

std::string Losses::describe_loss(BufferId id) const {
    const Record& record = records_[id];
    if (id == machinery_.address_space)
        return "an earlier read into the same memory has not happened: " + record.cause;
    const std::string name = record.writer
                                 ? fmt::format("the buffer that {} wrote as {}", record.writer->name,
                                               record.writer->slot_names[record.slot])
                                 : "a buffer of " + format_bytes(record.size);
    return fmt::format("the contents of {} are lost: {}", name, record.cause);
}

}  // namespace chorus
