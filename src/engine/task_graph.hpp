#pragma once

#include "engine/task.hpp"

#include <deque>
#include <vector>

namespace chorus {

/// Lets operations through to the planner in an order that keeps the meaning of the program's order.
///
/// Until a launch has dealt its last piece, nobody knows where its results will be. Only operations that
/// touch the same bytes wait for that; all others pass.
class Admission {
public:
    void enqueue(Operation& operation);
    void planned(Operation& operation);
    void admit(Operation& operation) { admitted_.push_back(&operation); }
    Operation* next();

    /// Those that the last `enqueue` has to wait for.
    const std::vector<Operation*>& blockers() const { return blockers_; }

private:
    TicketBook book_;
    std::vector<Operation*> in_line_;  ///< By ticket slot.
    std::vector<Hazards> claims_;      ///< By buffer.
    std::deque<Operation*> admitted_;
    Tickets tickets_;
    std::vector<Operation*> blockers_;
};

}  // namespace chorus
