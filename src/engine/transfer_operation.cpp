#include "engine/transfer_operation.hpp"

namespace chorus {

TransferOperation::TransferOperation(Machinery& machinery, Transfer transfer)
    : machinery_(machinery), transfer_(std::move(transfer)) {
    const Passage& first = transfer_.passages.front();
    const Passage& last = transfer_.passages.back();
    claims = {{first.source, first.from.hull().hull(last.from.hull()), Hazards::Mode::read},
              {first.target, first.to.hull().hull(last.to.hull()), Hazards::Mode::write}};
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
    std::vector<Effect> effects{{claims[0].buffer, {}, {}}, {claims[1].buffer, {}, {}}};
    for (const Passage& passage : transfer_.passages) {
        effects[0].needed.add(ByteSet(passage.from));
        effects[1].written.add(ByteSet(passage.to));
    }
    return effects;
}

bool TransferOperation::reads_source(const Step& step) const {
    const auto* const copy = std::get_if<step::Copy>(&step.action);
    return copy != nullptr && copy->from.space == Location::Space::host &&
           copy->source == transfer_.passages.front().source;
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
