#include "trace/recorder.hpp"
#include "core/tuning.hpp"

namespace chorus::trace {
namespace {

/// Names beyond this many share one label, which bounds memory if a program keeps generating names.
constexpr std::size_t most_labels = 16384;
constexpr std::string_view other_names = "(all others)";

}  // namespace

Recorder::Recorder(std::shared_ptr<Sink> sink, const RuntimeFacts& facts, Clock clock)
    : sink_(std::move(sink)), clock_(std::move(clock)), writer_(sink_->enrol(1), facts) {
    for (const DeviceFacts& device : facts.devices)
        devices_.emplace_back(device.overlaps, [this](const Record& record) { writer_.add(record); });
    flush();
}

Recorder::~Recorder() {  // NOLINT(bugprone-exception-escape): bad UTF-8 is replaced, not thrown at
    flush();
}

const Label* Recorder::label(std::string_view name) {
    const std::lock_guard lock(mutex_);
    if (names_.size() >= most_labels && !names_.contains(name)) name = other_names;
    auto found = names_.find(name);
    if (found == names_.end()) found = names_.emplace(name, Label{trace::quoted(name)}).first;
    return &found->second;
}

const Label* Recorder::label(const KernelFacts& kernel) {
    const std::lock_guard lock(mutex_);
    const bool has_room = kernels_.size() < most_labels || kernels_.contains(kernel);
    const KernelFacts facts = has_room ? kernel : KernelFacts{std::string(other_names), {}, {}};
    const auto [entry, is_new] =
        kernels_.try_emplace(facts, Label{trace::quoted(facts.name), kernels_.size()});
    if (is_new) new_kernels_.emplace_back(entry->second.kernel, facts);
    return &entry->second;
}

void Recorder::add(const Record& record) {
    std::unique_lock lock(mutex_);
    records_.push_back(record);
    if (records_.size() < tuning::most_unwritten_records) return;
    lock.unlock();
    flush();
}

void Recorder::flush() {
    const std::lock_guard writing(writing_);
    {
        const std::lock_guard lock(mutex_);
        taken_.swap(records_);
        for (const auto& [number, kernel] : std::exchange(new_kernels_, {})) writer_.add(number, kernel);
    }
    const auto write_beyond = [&](Bytes size) {
        if (writer_.text().size() <= size) return;
        sink_->append(writer_.text());
        writer_.clear();
    };
    for (const Record& record : taken_) {
        is_on_device(record.activity) ? devices_[record.device].add(record) : writer_.add(record);
        write_beyond(tuning::largest_trace_write);
    }
    taken_.clear();
    for (DeviceTimeline& device : devices_) device.flush();
    write_beyond(0);
}

}  // namespace chorus::trace
