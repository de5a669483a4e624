#include "engine/transfer_task.hpp"

namespace chorus {

namespace {

std::pair<BufferId, Hazards::Mode> key_of(const Claim& claim) {
    return {claim.buffer, claim.mode};
}

}  // namespace

/// The program's end may lie in thousands of lent buffers, so the claims are kept sorted by their keys.
TransferOperation::TransferOperation(Machinery& machinery, Transfer transfer)
    : machinery_(machinery), transfer_(std::move(transfer)) {
    Claims ends;
    for (const Passage& passage : transfer_.passages) {
        ends.push_back({passage.source, passage.from.hull(), Hazards::Mode::read});
        ends.push_back({passage.target, passage.to.hull(), Hazards::Mode::write});
    }
    std::ranges::sort(ends, {}, key_of);
    for (const Claim& end : ends) {
        if (claims.empty() || key_of(claims.back()) != key_of(end)) claims.push_back(end);
        claims.back().range = claims.back().range.hull(end.range);
    }
}

bool TransferOperation::plan(Seconds /*now*/) {
    Planner& planner = machinery_.planner;
    Usage& usage = machinery_.balancer.usage();
    const bool on_host = machinery_.balancer.policy().keep_host_copy;
    for (const Passage& passage : transfer_.passages) {
        // These bytes are copied once whichever device wants them, so only the surcharge speaks against a
        // card.
        const auto charged = static_cast<Bytes>(real(passage.from.size()) * machinery_.link_surcharge);
        switch (transfer_.kind) {
            case Transfer::Kind::copy:
                if (on_host) planner.write_back(passage.source, ByteSet(passage.from));
                on_host ? planner.copy_on_host(passage) : planner.copy(passage);
                break;
            case Transfer::Kind::write:
                usage.host_wrote(passage.target, charged);
                planner.take_in(passage, !on_host && !machinery_.executor.any_device_failed());
                break;
            case Transfer::Kind::read:
                usage.host_read(passage.source, charged);
                planner.give_out(passage);
                break;
        }
    }
    return true;
}

std::vector<Effect> TransferOperation::effects() const {
    std::vector<Effect> effects;
    for (const Claim& claim : claims) effects.push_back({claim.buffer, {}, {}});
    const auto effect_on = [&](BufferId id, Hazards::Mode mode) -> Effect& {
        const Claim* const claim = std::ranges::lower_bound(claims, std::pair(id, mode), {}, key_of);
        return effects[static_cast<std::size_t>(claim - claims.begin())];
    };
    for (const Passage& passage : transfer_.passages) {
        effect_on(passage.source, Hazards::Mode::read).needed.add(ByteSet(passage.from));
        effect_on(passage.target, Hazards::Mode::write).written.add(ByteSet(passage.to));
    }
    return effects;
}

bool TransferOperation::reads_source(const Step& step) const {
    const auto* const copy = std::get_if<step::Copy>(&step.action);
    return copy != nullptr && copy->from.space == Location::Space::host &&
           std::ranges::binary_search(claims, std::pair(copy->source, Hazards::Mode::read), {}, key_of);
}

void TransferOperation::step_added(const Step& step) {
    if (reads_source(step)) ++unfinished_reads_;
}

void TransferOperation::step_finished(const StepGraph::Node& node, Seconds /*now*/) {
    if (reads_source(node.step)) --unfinished_reads_;
}

/// A write is over for the program once its memory has been read, though staged parts may still be on the
/// link.
bool TransferOperation::seems_finished() const {
    return (transfer_.kind == Transfer::Kind::write ? unfinished_reads_ : unfinished_steps) == 0;
}

}  // namespace chorus
