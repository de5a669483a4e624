#include "engine/transfer_operation.hpp"

namespace chorus {

TransferOperation::TransferOperation(Machinery& machinery, Transfer transfer)
    : machinery_(machinery), transfer_(std::move(transfer)) {
    const auto claim = [&](BufferId id, ByteRange range, Hazards::Mode mode) {
        auto* const known =
            std::ranges::find_if(claims, [&](const Claim& c) { return c.buffer == id && c.mode == mode; });
        if (known == claims.end()) return claims.push_back({id, range, mode});
        known->range = known->range.hull(range);
    };
    for (const Passage& passage : transfer_.passages) {
        claim(passage.source, passage.from.hull(), Hazards::Mode::read);
        claim(passage.target, passage.to.hull(), Hazards::Mode::write);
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
    for (const Claim& claim : claims) {
        Effect& effect = effects.emplace_back(Effect{claim.buffer, {}, {}});
        const bool reads = claim.mode == Hazards::Mode::read;
        for (const Passage& passage : transfer_.passages) {
            if (reads && passage.source == claim.buffer) effect.needed.add(ByteSet(passage.from));
            if (!reads && passage.target == claim.buffer) effect.written.add(ByteSet(passage.to));
        }
    }
    return effects;
}

bool TransferOperation::reads_source(const Step& step) const {
    const auto* const copy = std::get_if<step::Copy>(&step.action);
    return copy != nullptr && copy->from.space == Location::Space::host &&
           std::ranges::any_of(claims, [&](const Claim& claim) {
               return claim.buffer == copy->source && claim.mode == Hazards::Mode::read;
           });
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
