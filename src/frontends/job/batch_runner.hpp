/// Runs a LongJob within one process as short launches (batches), each with a tally of its own and normally
/// on one device. Tallies are combined in the order of their ids.
#pragma once

#include "engine/engine.hpp"
#include "frontends/job/runner.hpp"
#include "sched/chunk_scheduler.hpp"

#include <deque>
#include <stop_token>

namespace chorus::detail {

class BatchRunner final : public Runner {
public:
    using Report = std::function<void(const JobState&)>;

    BatchRunner(Engine& engine, Work work, JobState start, const std::stop_token& stop);
    /// Runs only the ranges given to `add`, and reports each range's own tally at its end or at a hit.
    BatchRunner(Engine& engine, Work work, JobState blank, Report report);
    BatchRunner(const BatchRunner&) = delete;
    BatchRunner& operator=(const BatchRunner&) = delete;
    /// Does not wait for the batches in flight.
    ~BatchRunner() override;

    /// `ids` must be above all ids added before.
    void add(Ids ids);

    void run_for(Seconds time) override;
    const JobState& state() const override { return state_; }
    bool is_finished() const override { return work_.is_done_at(state_); }
    bool is_stopped() const override {
        return stop_.stop_requested() && (!work_.has_side_effects || batches_.empty());
    }

private:
    struct TallyBuffer {
        BufferId id = 0;
        const std::byte* memory = nullptr;
    };

    struct Batch {
        std::optional<DeviceId> device;
        Ids ids;
        std::uint64_t count = 0;  ///< As the scheduler has it. `ids` has fewer where a range has ended.
        bool ends_range;
        TallyBuffer tally{};
        bool counted = false;  ///< `collect` has seen it finish.

        // Under the mailbox's lock.
        unsigned unfinished = 0;
        Seconds in_kernel = 0;
        std::string error{};
    };

    /// State shared with the engine's threads, which may hold it after the runner is gone.
    struct Mailbox {
        std::mutex mutex;
        std::condition_variable wake;
        bool news = false;

        void post(const std::function<bool()>& change);
    };

    class Watcher;

    void assign();
    void start(std::optional<DeviceId> device, std::uint64_t count);
    void collect();
    void wait(Seconds time);

    Engine& engine_;
    const Work work_;
    JobState state_;
    const std::stop_token stop_;
    ChunkScheduler scheduler_;
    Report report_;
    std::deque<Ids> unassigned_;
    std::uint64_t unassigned_count_ = 0;
    bool hit_ahead_ = false;  ///< A batch beyond `state_` has a hit, so no more are needed.

    const std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
    std::deque<std::shared_ptr<Batch>> batches_;  ///< In id order, from `state_.next` on.
    std::vector<BufferId> tallies_;
    std::vector<TallyBuffer> unused_tallies_;
    const std::stop_callback<std::function<void()>> on_stop_;
};

}  // namespace chorus::detail
