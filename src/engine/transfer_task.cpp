#include "engine/transfer_task.hpp"

namespace chorus {

namespace {

std::pair<BufferId, Hazards::Mode> key_of(const Claim& claim) {
    return {claim.buffer, claim.mode};
}

}  // namespace

/// Host memory may span thousands of buffers, so the claims are sorted by key for binary search.
TransferTask::TransferTask(EngineState& state, Transfer transfer)
    : state_(state), transfer_(std::move(transfer)) {
    Claims ends;
    for (const CopyRegion& region : transfer_.regions) {
        ends.push_back({region.source, region.from.hull(), Hazards::Mode::read});
        ends.push_back({region.target, region.to.hull(), Hazards::Mode::write});
    }
    std::ranges::sort(ends, {}, key_of);
    for (const Claim& end : ends) {
        if (claims.empty() || key_of(claims.back()) != key_of(end)) claims.push_back(end);
        claims.back().range = claims.back().range.hull(end.range);
    }
}

bool TransferTask::plan(Seconds /*now*/) {
    Planner& planner = state_.planner();
    Usage& usage = state_.balancer().usage();
    const bool on_host = state_.policy().keep_host_copy;
    const bool may_guess = !on_host && !state_.executor().any_device_failed();
    for (const CopyRegion& region : transfer_.regions) {
        // These bytes are copied once for any device, so a card is charged only its link's extra time.
        const auto charged = static_cast<Bytes>(real(region.from.size()) * state_.link_surcharge());
        switch (transfer_.kind) {
            case Transfer::Kind::copy:
                if (on_host) planner.write_back(region.source, ByteSet(region.from));
                on_host ? planner.transfers().copy_on_host(region)
                        : planner.transfers().copy(region, may_guess);
                if (const Bytes size = planner.directory(region.target).size; 2 * region.to.size() > size)
                    usage.copied(region.source, region.target,
                                 region.from == region.to && region.to.size() == size);
                break;
            case Transfer::Kind::write:
                usage.host_wrote(region.target, charged);
                planner.transfers().copy_from_program(region, may_guess);
                break;
            case Transfer::Kind::read:
                usage.host_read(region.source, charged);
                planner.transfers().copy_to_program(region);
                break;
        }
    }
    return true;
}

std::vector<Effect> TransferTask::effects() const {
    std::vector<Effect> effects;
    for (const Claim& claim : claims) effects.push_back({claim.buffer, {}, {}});
    const auto effect_on = [&](BufferId id, Hazards::Mode mode) -> Effect& {
        const Claim* const claim = std::ranges::lower_bound(claims, std::pair(id, mode), {}, key_of);
        return effects[static_cast<std::size_t>(claim - claims.begin())];
    };
    for (const CopyRegion& region : transfer_.regions) {
        effect_on(region.source, Hazards::Mode::read).needed.add(ByteSet(region.from));
        effect_on(region.target, Hazards::Mode::write).written.add(ByteSet(region.to));
    }
    return effects;
}

bool TransferTask::reads_source(const Step& step) const {
    const auto* const copy = std::get_if<step::Copy>(&step.action);
    return copy != nullptr && copy->from.is_buffer() &&
           std::ranges::binary_search(claims, std::pair(copy->source, Hazards::Mode::read), {}, key_of);
}

void TransferTask::step_added(Step& step) {
    if (reads_source(step)) ++unfinished_reads_;
}

void TransferTask::step_finished(const StepGraph::Node& node, Seconds /*now*/) {
    if (reads_source(node.step)) --unfinished_reads_;
}

/// For the program, a write is over once its source has been read, even if staged bytes are still in transit.
bool TransferTask::seems_finished() const {
    return (transfer_.kind == Transfer::Kind::write ? unfinished_reads_ : unfinished_steps) == 0;
}

}  // namespace chorus
