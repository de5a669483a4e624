/// A CUDA stream and the commands in flight on it. A command gets an event only when something needs one: its
/// timing, a wait from another stream, or the host's wish to hear of it soon.
#pragma once

#include "base/small_vector.hpp"
#include "providers/cuda/graph_replayer.hpp"
#include "providers/pending_commands.hpp"

namespace chorus::cuda {

/// Gives events' times on one clock for all streams of a context. CUDA tells only the time between two
/// events, as a float, so the origin is moved up before that gets coarse.
class EventClock {
public:
    /// The origin is recorded on the stream, before all its commands.
    void start(const Context& context, StreamHandle stream);

    /// The event must be complete. It may be exchanged for the old origin.
    Seconds time_of(Owned<EventHandle>& event);

private:
    Owned<EventHandle> origin_;
    Seconds origin_time_ = 0;
};

struct StreamEntry : PendingCommand {
    using PendingCommand::PendingCommand;

    Owned<EventHandle> start;  ///< Only if the command's time is wanted.
    Owned<EventHandle> event;
    bool is_stamped = false;
    std::vector<std::shared_ptr<const void>> used;  ///< Objects that must outlive the command.
    std::function<void()> finish;                   ///< Is called when the command has succeeded.
};

class Stream : public PendingCommands<StreamEntry> {
public:
    /// Numbers a stream's commands.
    using Position = std::uint64_t;

    /// If `traced`, every command gets time stamps.
    Stream(Context::Pointer context, bool is_urgent, EventClock& clock, bool traced)
        : context_(std::move(context)),
          stream_(context_->create_stream(is_urgent)),
          clock_(clock),
          traced_(traced) {}

    /// For putting something on the stream, which comes after the kernel calls that were held.
    StreamHandle handle() {
        replayer_.flush();
        return stream_.get();
    }
    GraphReplayer& replayer() { return replayer_; }
    /// Of the oldest command that has not been collected.
    Position first_position() const { return first_; }
    Position next_position() const { return first_ + entries_.size(); }

    // A command is enqueued by these calls in turn, with the driver's own before `push`. The stream's context
    // must be current.

    /// Commands share an event only while their expected times add up to less than `patience`, or to very
    /// little if one of them is urgent.
    void prepare(const Command& command, Seconds patience);
    /// False if no wait was needed.
    bool wait_for(Stream& other, Position position);

    StreamEntry begin(const Command& command);
    void push(StreamEntry entry);

    /// An event behind all that is on the stream, also behind calls that are no command of its own. It is
    /// valid until the stream is next used, and a wait for it does not depend on it afterwards. The context
    /// must be current.
    EventHandle mark();
    void follow(EventHandle mark);

    /// Gives the last command an event.
    void flush();
    /// Call at the end of a batch. An event between two kernels keeps the second waiting a little. So while
    /// an earlier event is pending, the last command gets none until that has been collected.
    void end_batch();

    /// Returns when the command has ended, which `collect` must still report.
    void await(Position position);

    /// Returns the first error that it meets, which is in the completions too.
    std::string collect(std::vector<Completion>& completions);

    /// For when a call has failed: waits for the commands in flight, and reports them as failed.
    void abandon(const std::string& error, std::vector<Completion>& completions);
    void drain() noexcept;
    /// Waits for what has been put on the stream. `collect` must still report its commands.
    void synchronize() noexcept;

private:
    Owned<EventHandle> record(bool is_timed);
    /// The first command from this one on that has an event, which is recorded if there is none. The command
    /// must not have been collected.
    Position first_with_event(Position position);
    EventHandle event_at(Position position) const { return entries_[position - first_].event.get(); }
    bool has_pending_event() const;
    void read_times(StreamEntry& entry, Completion& completion);

    Context::Pointer context_;
    Owned<StreamHandle> stream_;
    GraphReplayer replayer_{context_, stream_.get()};
    EventClock& clock_;
    bool traced_;
    Position first_ = 0;   ///< Of the oldest entry.
    Seconds silence_ = 0;  ///< The expected time of the commands since the last event.
    bool is_silence_urgent_ = false;
    SmallVector<std::pair<const Stream*, Position>>
        awaited_;  ///< This stream is past all before each position.
    std::array<std::vector<Owned<EventHandle>>, 2> spare_events_;  ///< Without times, and with them.
};

}  // namespace chorus::cuda
