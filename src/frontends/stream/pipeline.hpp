/// Runs a Stream: takes frames from a source, through a Chain, to a sink, with several in flight at once.
///
/// Each step that may block is a *station* with its own thread: the source, the dispatcher that submits to
/// the engine, each host stage, and the sink. A frame's phase says which station it waits for. In a
/// simulation, one thread serves all stations.
///
/// The engine calls observers with its own lock held, so nothing here takes that lock with `mutex_` held.
#pragma once

#include "frontends/stream/frame_state.hpp"
#include "sched/stream_balancer.hpp"

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>

namespace chorus::detail {

class Pipeline {
public:
    static constexpr std::size_t most_frames = 1024;

    /// The chain must outlive the pipeline, unchanged.
    Pipeline(Engine& engine, const Chain& chain, const StreamOptions& options);

    StreamReport run(const Stream::Source& source, const Stream::Stage& sink, const std::stop_token& stop);

private:
    enum class Phase : std::uint8_t {
        waiting,  ///< Waits for a device.
        due,      ///< Waits for the dispatcher to start its next segment.
        running,  ///< Its kernels and its downloads of known size are in the engine.
        counted,  ///< Waits for the dispatcher to download the buffers that have counters.
        fetching,
        arrived,  ///< Waits for the stage that ends its segment.
        at_stage,
    };

    struct FrameInFlight : FrameState {
        using FrameState::FrameState;

        Phase phase = Phase::waiting;
        std::size_t segment = 0;
        std::size_t worker = 0;
        std::size_t unfinished = 0;  ///< Operations in the engine, and one more while they are being started.
        Seconds in_kernels = 0;
        std::string error;  ///< The first error among its operations.
        std::size_t restarts = 0;
    };

    class Watcher;
    using Lock = std::unique_lock<std::mutex>;

    /// The host stages' stations follow `first_stage_station`, and the sink's is the last.
    enum Station : std::size_t { source_station, dispatch_station, first_stage_station };

    std::size_t sink_station() const { return first_stage_station + chain_.segments.size() - 1; }
    bool is_over() const { return stopped_ || delivered_ >= end_; }
    std::size_t room() const;
    FrameInFlight* oldest(Phase phase, std::optional<std::size_t> segment = {}) const;

    void serve_on_threads();
    void serve_in_simulation();
    /// Each takes one step, releasing the lock meanwhile. False if there was nothing to do.
    bool serve(std::size_t station, Lock& lock);
    bool call_source(Lock& lock);
    bool dispatch(Lock& lock);
    bool call_stage(std::size_t segment, Lock& lock);
    bool call_sink(Lock& lock);

    FrameInFlight* assign();
    void start_segment(FrameInFlight& frame);
    void fetch_counted(FrameInFlight& frame);
    void operation_ended(FrameInFlight& frame);
    bool restart(FrameInFlight& frame);
    template <class Action>
    bool attempt(std::uint64_t frame, Lock& lock, Action action);
    void note_failure(std::uint64_t frame, std::exception_ptr failure);
    void wake(std::size_t station);
    void wake_all();
    void halt();

    FrameInFlight& take_frame();
    void drain();

    Engine& engine_;
    const Chain& chain_;
    const StreamOptions options_;
    const bool remembers_;
    const std::size_t affordable_;  ///< Frames that the host has the memory for.

    std::mutex mutex_;
    std::deque<std::condition_variable> wakes_;  ///< By station.
    bool news_ = false;                          ///< Some station was woken. Only a simulation looks at it.
    StreamBalancer balancer_;
    std::vector<std::unique_ptr<FrameInFlight>> frames_;
    std::vector<FrameInFlight*> unused_;

    // Of the current run.
    const Stream::Source* source_ = nullptr;
    const Stream::Stage* sink_ = nullptr;
    std::vector<FrameInFlight*> in_flight_;    ///< In order, from frame `delivered_` on.
    FrameInFlight* last_delivered_ = nullptr;  ///< Kept while its successor may read it.
    std::uint64_t delivered_ = 0;
    std::uint64_t end_ = 0;       ///< The first frame that will not be delivered, as far as is known.
    std::exception_ptr failure_;  ///< Why frame `end_` failed. Null if the source ended there.
    bool stopped_ = false;
};

}  // namespace chorus::detail
