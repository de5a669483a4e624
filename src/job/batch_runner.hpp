#pragma once

#include "engine/engine.hpp"
#include "plan/batch_dealer.hpp"

#include <deque>
#include <functional>
#include <stop_token>

namespace chorus::detail {

/// How far a job has come: all that a checkpoint needs to hold.
struct Standing {
    std::uint64_t next = 0;
    std::vector<std::byte> values{};  ///< Over the ids below `next`. Empty if the job has no tally.
};

/// Runs a range of ids as short launches, each on one device and with a tally of its own. Tallies are joined
/// in the order of their ids, so there is a standing to save or to stop at at any moment.
class BatchRunner {
public:
    struct Work {
        std::uint64_t end = 0;
        std::uint64_t group = 1;
        std::vector<DeviceIndex> eligible;
        /// If the job has a tally, the buffer in slot 0 stands for it.
        std::function<LaunchRequest(std::uint64_t first, std::uint64_t count)> request;
        std::shared_ptr<const Combiner> combiner{};
        bool ends_at_a_change = false;
        bool leaves_traces =
            false;  ///< It writes to more than its tally, so every batch that starts must count.
        std::uint64_t fixed_batch = 0;  ///< If not 0, batches have this size and are split like any launch.
    };

    BatchRunner(Engine& engine, Work work, Standing start, const std::stop_token& stop);
    BatchRunner(const BatchRunner&) = delete;
    BatchRunner& operator=(const BatchRunner&) = delete;
    /// It leaves the batches in flight to end by themselves.
    ~BatchRunner();

    /// Keeps the devices busy until the job is finished or stopped, or this time has passed. Throws if a
    /// batch fails for good.
    void run_for(Seconds time);

    const Standing& standing() const { return standing_; }
    bool is_finished() const;
    bool is_stopped() const { return stop_.stop_requested() && (!work_.leaves_traces || batches_.empty()); }

private:
    struct TallyBuffer {
        BufferId id = 0;
        const std::byte* memory = nullptr;
    };

    struct Batch {
        std::optional<DeviceIndex> device;
        std::uint64_t count;
        TallyBuffer tally{};
        bool counted = false;  ///< The dealer has heard of its end.

        // Under the mailbox's lock.
        unsigned unfinished = 0;
        Seconds in_kernel = 0;
        std::string error{};
    };

    /// What the engine's threads share with the runner, and may hold longer than that lives.
    struct Mailbox {
        std::mutex mutex;
        std::condition_variable wake;
        bool news = false;

        void post(const std::function<bool()>& change);
    };

    class Watcher;

    void deal();
    void start(std::optional<DeviceIndex> device, std::uint64_t count);
    void collect();
    void wait(Seconds time);
    bool is_changed(const std::byte* values) const;

    Engine& engine_;
    const Work work_;
    Standing standing_;
    const std::stop_token stop_;
    BatchDealer dealer_;
    std::uint64_t dealt_to_;
    bool hit_ahead_ = false;  ///< A batch beyond the standing has a hit, so no more are needed.

    const std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
    std::deque<std::shared_ptr<Batch>> batches_;  ///< From the standing on.
    std::vector<BufferId> tallies_;
    std::vector<TallyBuffer> unused_tallies_;
    const std::stop_callback<std::function<void()>> on_stop_;
};

}  // namespace chorus::detail
