#pragma once

#include "device/device.hpp"
#include "exec/step_graph.hpp"
#include "trace/recorder.hpp"

#include <span>

namespace chorus {

trace::RuntimeFacts describe_devices(std::span<Device* const> devices);

/// Turns steps into a trace's records. It is used under the engine's lock, so it only copies a few words.
class StepTracer {
public:
    explicit StepTracer(trace::Recorder& recorder)
        : recorder_(recorder), unnamed_(recorder.label("a buffer")) {}

    void set_address_space(BufferId id) { address_space_ = id; }

    /// A buffer goes by the first parameter that it is passed for.
    void name_buffers(std::span<const BufferId> buffers, std::span<const std::string> names);
    void forget_name(BufferId id);

    void started(Ticket ticket, Seconds expected);
    void completed(const StepGraph::Node& node, const Completion& completion);

private:
    struct Start {
        Seconds time = 0;
        Seconds expected = 0;
    };

    void describe_bytes(BufferId id, ByteRange range, Bytes size, trace::Record& record) const;
    void describe_copy(const step::Copy& copy, trace::Record& record) const;

    trace::Recorder& recorder_;
    std::optional<BufferId> address_space_;
    const trace::Label* const unnamed_;
    std::vector<const trace::Label*> names_;  ///< By buffer.
    std::vector<Start> starts_;               ///< By ticket slot.
};

}  // namespace chorus
