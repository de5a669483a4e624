#include "engine/task_graph.hpp"

namespace chorus {

void TaskGraph::enqueue(Task& task) {
    task.blockers = 0;
    task.followers.clear();
    tickets_.clear();
    for (const Claim& claim : task.claims) {
        if (claim.buffer >= claims_.size()) claims_.resize(claim.buffer + 1);
        claims_[claim.buffer].collect(claim.range, claim.mode, book_, tickets_);
    }
    blockers_.clear();
    for (const Ticket ticket : tickets_) {
        blockers_.push_back(in_line_[ticket.slot]);
        blockers_.back()->followers.push_back(&task);
        ++task.blockers;
    }

    const Ticket own = task.place_in_line = book_.issue();
    if (own.slot >= in_line_.size()) in_line_.resize(own.slot + 1U);
    in_line_[own.slot] = &task;
    for (const Claim& claim : task.claims) claims_[claim.buffer].record(claim.range, claim.mode, own, book_);
    if (task.blockers == 0) admit(task);
}

void TaskGraph::planned(Task& task) {
    book_.retire(task.place_in_line);
    for (Task* follower : task.followers) {
        if (--follower->blockers == 0) admit(*follower);
    }
}

Task* TaskGraph::next() {
    if (admitted_.empty()) return nullptr;
    Task* const first = admitted_.front();
    admitted_.pop_front();
    return first;
}

}  // namespace chorus
