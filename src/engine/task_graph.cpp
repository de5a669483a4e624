#include "engine/task_graph.hpp"

namespace chorus {

void Admission::enqueue(Operation& operation) {
    operation.blockers = 0;
    operation.followers.clear();
    tickets_.clear();
    for (const Claim& claim : operation.claims) {
        if (claim.buffer >= claims_.size()) claims_.resize(claim.buffer + 1);
        claims_[claim.buffer].collect(claim.range, claim.mode, book_, tickets_);
    }
    blockers_.clear();
    for (const Ticket ticket : tickets_) {
        blockers_.push_back(in_line_[ticket.slot]);
        blockers_.back()->followers.push_back(&operation);
        ++operation.blockers;
    }

    const Ticket own = operation.place_in_line = book_.issue();
    if (own.slot >= in_line_.size()) in_line_.resize(own.slot + 1U);
    in_line_[own.slot] = &operation;
    for (const Claim& claim : operation.claims)
        claims_[claim.buffer].record(claim.range, claim.mode, own, book_);
    if (operation.blockers == 0) admit(operation);
}

void Admission::planned(Operation& operation) {
    book_.retire(operation.place_in_line);
    for (Operation* follower : operation.followers) {
        if (--follower->blockers == 0) admit(*follower);
    }
}

Operation* Admission::next() {
    if (admitted_.empty()) return nullptr;
    Operation* const first = admitted_.front();
    admitted_.pop_front();
    return first;
}

}  // namespace chorus
