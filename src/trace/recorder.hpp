/// Collects one runtime's trace records, at the cost of a short lock and a copy each. `flush` puts them on
/// the host's clock and writes them out. If too many pile up, the recording thread flushes, so memory is
/// bounded and nothing is dropped. Thread-safe.
#pragma once

#include "trace/device_timeline.hpp"
#include "trace/event_writer.hpp"
#include "trace/trace_file.hpp"

#include <deque>
#include <mutex>

namespace chorus::trace {

class Recorder {
public:
    using Clock = std::function<Seconds()>;

    Recorder(std::shared_ptr<Sink> sink, const RuntimeFacts& facts, Clock clock = steady_now);
    Recorder(const Recorder&) = delete;
    Recorder& operator=(const Recorder&) = delete;
    ~Recorder();

    Seconds now() const { return clock_(); }

    const Label* label(std::string_view name);
    const Label* label(const KernelFacts& kernel);

    void add(const Record& record);
    void flush();

private:
    const std::shared_ptr<Sink> sink_;
    const Clock clock_;

    std::mutex mutex_;
    std::vector<Record> records_;
    std::map<std::string, Label, std::less<>> names_;
    std::map<KernelFacts, Label> kernels_;
    std::vector<std::pair<std::size_t, KernelFacts>> new_kernels_;

    std::mutex writing_;  ///< Taken before `mutex_`. It guards what follows.
    std::vector<Record> taken_;
    EventWriter writer_;
    std::deque<DeviceTimeline> devices_;
};

/// Records its own lifetime, unless the recorder is null.
class Scope {
public:
    Scope(Recorder* recorder, Activity activity, std::string_view name,
          std::optional<std::uint64_t> frame = {})
        : recorder_(recorder), record_{activity} {
        if (recorder == nullptr) return;
        record_.label = recorder->label(name);
        record_.span.start = recorder->now();
        if (frame) std::tie(record_.begin, record_.end) = std::pair(*frame, *frame + 1);
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {  // NOLINT(bugprone-exception-escape): bad UTF-8 is replaced, not thrown at
        if (recorder_ == nullptr) return;
        record_.span.end = recorder_->now();
        recorder_->add(record_);
    }

private:
    Recorder* recorder_;
    Record record_;
};

}  // namespace chorus::trace
