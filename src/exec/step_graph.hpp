#pragma once

#include "core/step.hpp"
#include "providers/command.hpp"

#include <deque>
#include <queue>
#include <vector>

namespace chorus {

class StepOwner;

/// The unfinished steps, and which of them may start.
///
/// A step need not wait for the end of an earlier one on its own device, only for its submission: the
/// device's queues and events keep the order from there, and the device never idles while the host reacts.
class StepGraph {
public:
    struct Node {
        Step step;
        StepOwner* owner = nullptr;
        Completion completion;
        std::uint64_t sequence = 0;  ///< Counts the steps in the order of their planning.
        Seconds posted_at = 0;       ///< On the host's clock. Only a command that gets time stamps has it.

    private:
        friend class StepGraph;
        std::vector<Node*> dependents;
        unsigned blocking = 0;    ///< Earlier steps that keep it from starting.
        unsigned unfinished = 0;  ///< Earlier steps that keep it from counting as finished.
        bool submitted = false;
        bool completed = false;
    };

    /// All of `step.after` must be unfinished steps of this graph.
    void add(Step&& step, StepOwner& owner);
    std::uint64_t next_sequence() const { return added_; }
    Node& node(Ticket ticket) { return nodes_[ticket.slot]; }

    /// The step that was planned first among those that may start. Follow with `submitted`, or go straight to
    /// `complete`. The order matters: on NVIDIA, waiting for a command of another queue means waiting for all
    /// that this queue has been given so far.
    Node* next_ready();
    void submitted(Node& node);
    void complete(Completion&& completion);
    /// Completes all that the device has been given and has not.
    void fail_submitted(DeviceId device, const std::string& error);

    /// The steps that are submitted and not complete, in the order of their planning.
    std::vector<const Node*> at_work() const;

    /// Steps that are complete, as are all before them. The node is good until the next `add`.
    Node* next_finished();

private:
    static bool chains(const Node& earlier, const Node& later);

    void unblock(Node& node);

    std::deque<Node> nodes_;  ///< By ticket slot. Commands point into them, so they must not move.
    struct PlannedLater {
        bool operator()(const Node* a, const Node* b) const { return a->sequence > b->sequence; }
    };
    std::priority_queue<Node*, std::vector<Node*>, PlannedLater> ready_;
    std::uint64_t added_ = 0;
    std::deque<Node*> finished_;
};

}  // namespace chorus
