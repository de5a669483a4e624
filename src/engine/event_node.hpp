/// The order that a program states explicitly, with queues and events, as nodes of the task graph.
///
/// Tasks that touch the same bytes are ordered anyway. So an event's work is *issued* as soon as its
/// predecessors' work has been issued, long before that work ends; only a user event holds work back.
/// An event is *complete* when its own work and its predecessors are, so the program sees the order
/// that it asked for.
#pragma once

#include "engine/task.hpp"

#include <atomic>
#include <set>

namespace chorus {

class EventNode;

/// The incomplete events of one of the program's queues.
class EventQueue {
    friend class Engine;
    friend class TaskGraph;

    std::shared_ptr<EventNode> barrier_;              ///< The last event that all later events follow.
    std::set<std::shared_ptr<EventNode>> unordered_;  ///< Events that later events need not follow.
};

class EventNode : public std::enable_shared_from_this<EventNode> {
public:
    /// Submits a task with this observer, or calls the observer directly. No lock is held.
    using Work = std::function<void(std::unique_ptr<Observer>)>;

    struct Position {
        EventQueue* queue;
        std::span<EventNode* const> after;
        bool follows_all;  ///< The event also follows every event in the queue.
        bool is_barrier;   ///< Every event that enters the queue later follows this event.
    };

    virtual ~EventNode() = default;

    /// Whether the event's work or a predecessor's has failed. In the second case the work may not have run.
    bool has_failed() const { return failed_; }

private:
    friend class TaskGraph;
    friend class EventList;
    friend class Engine;

    /// Just before its work runs, with no lock held.
    virtual void on_ready() noexcept = 0;
    // These run under the engine's lock.
    virtual void on_issued() noexcept = 0;
    /// Its predecessors are complete, and its work is under way.
    virtual void on_running() noexcept {}
    virtual void on_work_done(const Observer::Outcome& outcome) noexcept = 0;
    virtual void on_predecessor_complete(const EventNode& predecessor) noexcept = 0;
    virtual void on_complete() noexcept = 0;

    Work work_;
    EventQueue* queue_ = nullptr;
    SmallVector<std::shared_ptr<EventNode>, 2> successors_;
    std::shared_ptr<EventNode> next_;  ///< In an EventList.
    unsigned unissued_predecessors_ = 0;
    unsigned awaited_ = 2;             ///< Counts down once for the issue, the work, and each predecessor.
    std::uint64_t replay_number_ = 0;  ///< The number of the replay that its launch is a part of, or 0.
    bool issued_ = false;
    bool work_done_ = false;
    std::atomic<bool> failed_ = false;
};

/// An intrusive first-in, first-out list. It never allocates, so an event completes even without memory.
class EventList {
public:
    EventList() = default;
    EventList(EventList&& other) noexcept : first_(std::move(other.first_)), last_(other.last_) {}
    ~EventList() {
        while (pop()) continue;  // a long list would otherwise be destroyed by recursion
    }

    bool empty() const { return !first_; }

    void push(std::shared_ptr<EventNode> event) {
        std::shared_ptr<EventNode>& end = empty() ? first_ : last_->next_;
        last_ = (end = std::move(event)).get();
    }

    std::shared_ptr<EventNode> pop() {
        return empty() ? nullptr : std::exchange(first_, std::move(first_->next_));
    }

private:
    std::shared_ptr<EventNode> first_;
    EventNode* last_ = nullptr;
};

}  // namespace chorus
