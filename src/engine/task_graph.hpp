#pragma once

#include "engine/task.hpp"

#include <deque>
#include <vector>

namespace chorus {

/// Lets tasks through to the planner in an order that keeps the meaning of the program's order.
///
/// Until a launch has dealt its last chunk, nobody knows where its results will be. Only tasks that
/// touch the same bytes wait for that; all others pass.
class TaskGraph {
public:
    void enqueue(Task& task);
    void planned(Task& task);
    void admit(Task& task) { admitted_.push_back(&task); }
    Task* next();

    /// Those that the last `enqueue` has to wait for.
    const std::vector<Task*>& blockers() const { return blockers_; }

private:
    TicketBook book_;
    std::vector<Task*> in_line_;   ///< By ticket slot.
    std::vector<Hazards> claims_;  ///< By buffer.
    std::deque<Task*> admitted_;
    Tickets tickets_;
    std::vector<Task*> blockers_;
};

}  // namespace chorus
