#include "frontends/job/batch_runner.hpp"

#include "base/error.hpp"
#include "core/tuning.hpp"

namespace chorus::detail {

void BatchRunner::Mailbox::post(const std::function<bool()>& change) {
    const std::lock_guard lock(mutex);
    if (!change()) return;
    news = true;
    wake.notify_one();
}

class BatchRunner::Watcher final : public Observer {
public:
    Watcher(std::shared_ptr<Mailbox> mailbox, std::shared_ptr<Batch> batch)
        : mailbox_(std::move(mailbox)), batch_(std::move(batch)) {}

    void finished(const Outcome& outcome) override {
        mailbox_->post([&] {
            for (const DeviceWork& work : outcome.work) batch_->in_kernel += work.busy_seconds;
            if (batch_->error.empty()) batch_->error = outcome.error;
            return --batch_->unfinished == 0;
        });
    }

private:
    std::shared_ptr<Mailbox> mailbox_;
    std::shared_ptr<Batch> batch_;
};

BatchRunner::BatchRunner(Engine& engine, Work work, JobState start, const std::stop_token& stop)
    : engine_(engine),
      work_(std::move(work)),
      state_(std::move(start)),
      stop_(stop),
      scheduler_(ChunkScheduler::for_long_job(engine.devices(), work_.group, engine.policy().slice_time)),
      on_stop_(stop, [this] { mailbox_->post([] { return true; }); }) {
    add({state_.next, work_.end});
}

BatchRunner::BatchRunner(Engine& engine, Work work, JobState blank, Report report)
    : BatchRunner(engine, std::move(work), std::move(blank), std::stop_token()) {
    report_ = std::move(report);
    unassigned_.clear();
    unassigned_count_ = 0;
}

BatchRunner::~BatchRunner() {
    for (const BufferId id : tallies_) engine_.remove_buffer(id);
}

void BatchRunner::add(Ids ids) {
    if (!ids.empty()) unassigned_.push_back(ids);
    unassigned_count_ += ids.size();
}

void BatchRunner::run_for(Seconds time) {
    for (const Seconds end = engine_.now() + time;;) {
        collect();
        if (is_finished() || is_stopped()) return;
        if (!stop_.stop_requested()) assign();
        if (engine_.now() >= end) return;
        wait(end - engine_.now());
    }
}

void BatchRunner::wait(Seconds time) {
    const auto has_news = [this] { return mailbox_->news; };
    if (engine_.is_simulated()) return engine_.wait_for(has_news);
    std::unique_lock lock(mailbox_->mutex);
    mailbox_->wake.wait_for(lock, std::chrono::duration<Seconds>(time), has_news);
}

void BatchRunner::assign() {
    if (work_.fixed_batch > 0) {
        while (batches_.size() < 2 && !unassigned_.empty() && !hit_ahead_)
            start(std::nullopt, work_.fixed_batch);
        return;
    }
    const bool none_left =
        std::ranges::all_of(work_.eligible, [&](DeviceId device) { return engine_.has_failed(device); });
    for (bool assigned = true;
         assigned && !hit_ahead_ && batches_.size() < tuning::most_batches_ahead * work_.eligible.size();) {
        assigned = false;
        for (const DeviceId device : work_.eligible) {
            if (engine_.has_failed(device)) scheduler_.drop(device);
            // If every device has failed, submit a batch anyway, so that the engine reports the error.
            if (engine_.has_failed(device) && !none_left) continue;
            const std::uint64_t count = scheduler_.take(device, unassigned_count_, engine_.now());
            if (count > 0) start(device, count);
            assigned = assigned || count > 0;
        }
    }
}

void BatchRunner::start(std::optional<DeviceId> device, std::uint64_t count) {
    Ids& range = unassigned_.front();
    const Ids ids{range.begin, range.begin + std::min(count, range.size())};
    LaunchRequest request = work_.request(ids.begin, ids.size());
    if (std::ranges::count(request.spec->eligible, device) > 0) request.device = device;
    request.profiled = true;
    const ByteRange tally{0, state_.values.size()};
    const auto batch =
        batches_.emplace_back(std::make_shared<Batch>(Batch{.device = device,
                                                            .ids = ids,
                                                            .count = count,
                                                            .ends_range = ids.end == range.end,
                                                            .unfinished = tally.empty() ? 1U : 2U}));
    range.begin = ids.end;
    unassigned_count_ -= ids.size();
    if (range.empty()) unassigned_.pop_front();
    if (!tally.empty()) {
        if (unused_tallies_.empty()) {
            const HostAllocation allocation = engine_.host_pool().allocate(tally.size());
            unused_tallies_.push_back({tallies_.emplace_back(engine_.add_buffer(allocation, tally.size())),
                                       allocation.memory.get()});
        }
        batch->tally = unused_tallies_.back();
        unused_tallies_.pop_back();
        request.buffers.front() = batch->tally.id;
        request.delivers_first_slot = true;
        engine_.fill(batch->tally.id, tally, Pattern(work_.combiner, &work_.combiner->identity));
    }
    engine_.launch(std::move(request), std::make_unique<Watcher>(mailbox_, batch));
    if (!tally.empty())
        engine_.access(batch->tally.id, tally, Access::read, std::make_unique<Watcher>(mailbox_, batch));
}

void BatchRunner::collect() {
    {
        const std::lock_guard lock(mailbox_->mutex);
        mailbox_->news = false;
        for (const std::shared_ptr<Batch>& batch : batches_) {
            if (batch->unfinished > 0 || std::exchange(batch->counted, true)) continue;
            if (batch->device)
                scheduler_.finished(*batch->device, batch->count,
                                    batch->in_kernel * real(batch->count) / real(batch->ids.size()),
                                    engine_.now());
            hit_ahead_ = hit_ahead_ || (batch->error.empty() && work_.has_hit(batch->tally.memory));
        }
    }
    for (; !batches_.empty() && batches_.front()->counted && !is_finished(); batches_.pop_front()) {
        const Batch& batch = *batches_.front();
        if (!batch.error.empty()) throw Error(batch.error);
        work_.advance(state_, batch.ids.end, batch.tally.memory);
        if (!state_.values.empty()) unused_tallies_.push_back(batch.tally);
        if (!report_ || !(batch.ends_range || is_finished())) continue;
        report_(state_);
        if (!is_finished())
            fill_pattern(state_.values.data(), state_.values.size(), work_.combiner->identity, 0);
    }
}

}  // namespace chorus::detail
