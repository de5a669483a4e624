/// The public Stream: validates the user's calls, and records them as a Chain.
#include "analysis/wording.hpp"
#include "base/error.hpp"
#include "base/fork.hpp"
#include "frontends/stream/kept_call.hpp"
#include "frontends/stream/pipeline.hpp"
#include "runtime/checked_launch.hpp"

#include <algorithm>
#include <atomic>
#include <map>

namespace chorus {
namespace detail {

class StreamState {
public:
    /// Reserves the stream for one API call. Overlapping calls would change a chain that is in use.
    class Turn {
    public:
        explicit Turn(StreamState& stream) : stream_(stream) {
            refuse_in_forked_child();
            if (stream.in_use_.exchange(true)) fail("a stream cannot be changed or started while it runs");
        }
        Turn(const Turn&) = delete;
        Turn& operator=(const Turn&) = delete;
        ~Turn() { stream_.in_use_ = false; }

    private:
        StreamState& stream_;
    };

    StreamState(std::shared_ptr<RuntimeState> runtime, const StreamOptions& options)
        : runtime_(std::move(runtime)), options_(options) {
        runtime_->serve([&] {
            if (runtime_->team() != nullptr)
                fail("a stream does not span a cluster. Give each rank a runtime and a stream of its own");
        });
        if (options.most_in_flight > Pipeline::most_frames)
            fail("a stream can have at most {} frames in flight, not {}", Pipeline::most_frames,
                 options.most_in_flight);
        // Only a split launch can be verified, and only low-latency mode splits frames.
        options_.low_latency = options.low_latency || runtime_->options().verify;
        const std::vector<double>& shares = runtime_->engine().policy().shares;
        for (DeviceId device = 0; device < runtime_->infos().size(); ++device) {
            if (shares.empty() || shares[device] > 0) chain_.eligible.push_back(device);
        }
        chain_.identify = [this](const RawBuffer& buffer) { return identify(buffer.state()); };
    }

    RawBuffer add(Role role, Type type, std::size_t count, const RawBuffer* counter) {
        if (count == 0) fail("a stream's buffer needs at least one element");
        Chain::Buffer buffer{role, checked_size(type, count), type.size};
        if (counter != nullptr) {
            const Chain::Reference found = identify(counter->state());
            if (found.previous || chain_.buffers[found.buffer].counter)
                fail("a counter must be a buffer of the frame itself, and have no counter of its own");
            buffer.counter = found.buffer;
        }
        RawBuffer made = placeholder(type, buffer.size, {chain_.buffers.size()});
        chain_.buffers.push_back(buffer);
        is_written_.push_back(false);
        return made;
    }

    RawBuffer add_previous(const RawBuffer& input) {
        const std::size_t index = identify(input.state()).buffer;
        if (input.state().read_only || chain_.buffers[index].role != Role::input)
            fail("previous() takes one of the stream's inputs");
        if (is_written_[index]) fail("a kernel may write this input, so the next frame cannot read it");
        RawBuffer made = placeholder(input.state().type, input.state().bytes(), {index, true});
        chain_.buffers[index].remembered = true;
        return made;
    }

    void add_launch(const std::shared_ptr<KernelState>& kernel, const Range& range,
                    std::span<const Argument> arguments) {
        if (&kernel->runtime() != runtime_.get())
            fail("{} is a kernel of another runtime", kernel->summary().name);
        const auto call = std::make_shared<const KeptCall>(kernel, range, arguments);
        if (!call->request().spec) return;
        const LaunchSpec& spec = *call->request().spec;
        Chain::Launch launch{call->request(), substitutes_for(*call), call->alone()};
        if (needs_checking(runtime_->options(), spec))
            launch.run_checked = [call](const LaunchRequest& actual) { call->run_checked(actual); };

        std::vector<DeviceId> eligible;
        std::ranges::set_intersection(chain_.eligible, spec.eligible, std::back_inserter(eligible));
        if (eligible.empty() && !options_.low_latency)
            fail("no device can run both {} and the kernels before it, and a frame stays on one", spec.name);

        pipeline_.reset();
        chain_.eligible = std::move(eligible);
        for (const auto& [slot, reference] : launch.substitutes) {
            if (!spec.footprint->written_hull(slot).empty()) is_written_[reference.buffer] = true;
            if (is_written_[reference.buffer] && chain_.buffers[reference.buffer].role == Role::input)
                chain_.is_repeatable = false;
        }
        if (spec.stateful) chain_.is_repeatable = false;
        chain_.segments.back().launches.push_back(std::move(launch));
        calls_.push_back(call);
    }

    void add_host_stage(Stream::Stage stage, const std::vector<const RawBuffer*>& wanted) {
        if (!stage) fail("on_host() needs a function");
        std::vector<std::size_t> buffers;
        for (const RawBuffer* buffer : wanted) {
            const Chain::Reference reference = identify(buffer->state());
            if (!reference.previous) buffers.push_back(reference.buffer);  // previous inputs stay on the host
        }
        pipeline_.reset();
        chain_.segments.back().wanted = std::move(buffers);
        chain_.segments.back().stage = std::move(stage);
        chain_.segments.emplace_back();
    }

    StreamReport run(const Stream::Source& source, const Stream::Stage& sink, const std::stop_token& stop) {
        if (!source || !sink) fail("a stream needs a source and a sink");
        if (!pipeline_) {
            std::vector<std::size_t>& wanted = chain_.segments.back().wanted;
            wanted.clear();
            for (std::size_t index = 0; index < chain_.buffers.size(); ++index) {
                if (chain_.buffers[index].role == Role::output) wanted.push_back(index);
            }
            pipeline_.emplace(runtime_->engine(), chain_, options_);
        }
        return pipeline_->run(source, sink, stop);
    }

private:
    struct Known {
        RawBuffer placeholder;
        Chain::Reference reference;
    };

    /// A placeholder for a per-frame buffer. Only a checked launch touches its memory, so it takes no RAM.
    RawBuffer placeholder(Type type, Bytes size, Chain::Reference reference) {
        const auto state = std::make_shared<BufferState>(runtime_, HostAllocation{allocate_pageable(size)},
                                                         size, false, type);
        state->is_placeholder = true;
        state->read_only = reference.previous;
        pipeline_.reset();
        return known_.emplace(state.get(), Known{RawBuffer(state), reference}).first->second.placeholder;
    }

    Chain::Reference identify(const BufferState& buffer) const {
        const auto found = known_.find(&buffer);
        if (found == known_.end()) fail("this buffer is not one that the stream has made for its frames");
        return found->second.reference;
    }

    /// Frames run concurrently and in any order, so no frame may write what another reads.
    SmallVector<std::pair<Slot, Chain::Reference>> substitutes_for(const KeptCall& call) const {
        SmallVector<std::pair<Slot, Chain::Reference>> substitutes;
        const LaunchRequest& request = call.request();
        for (std::size_t index = 0; index < call.operands().size(); ++index) {
            const BufferState* const buffer = call.operands()[index].buffer;
            if (buffer == nullptr) continue;
            const auto refuse = [&](std::string_view why) {
                fail("cannot launch {}: {} {}", request.spec->name, describe(call.summary(), index), why);
            };
            const Slot slot = *request.operands[index].slot;
            const bool writes = !request.spec->footprint->written_hull(slot).empty();
            if (!buffer->is_placeholder) {
                if (writes)
                    refuse(
                        "may be written, but all frames share it. Take it from Stream::scratch, or declare "
                        "it with reads()");
                continue;
            }
            if (!known_.contains(buffer)) refuse("belongs to another stream");
            const Chain::Reference reference = identify(*buffer);
            if (writes && chain_.buffers[reference.buffer].remembered)
                refuse(
                    "may be written, but the next frame reads it. Write to another buffer, or declare it "
                    "with reads()");
            substitutes.emplace_back(slot, reference);
        }
        return substitutes;
    }

    const std::shared_ptr<RuntimeState> runtime_;
    StreamOptions options_;
    std::atomic<bool> in_use_ = false;
    std::map<const BufferState*, Known> known_;
    std::vector<bool> is_written_;  ///< By buffer of the chain.
    std::vector<std::shared_ptr<const KeptCall>> calls_;
    Chain chain_;
    std::optional<Pipeline> pipeline_;  ///< Kept, with its buffers and timings, until the chain changes.
};

}  // namespace detail

using Turn = detail::StreamState::Turn;

Stream::Stream(const Runtime& runtime, const StreamOptions& options)
    : state_(make_for_this_process<detail::StreamState>(runtime.state_, options)) {}

detail::RawBuffer Stream::add(Role role, detail::Type type, std::size_t count,
                              const detail::RawBuffer* counter) {
    const Turn turn(*state_);
    return state_->add(role, type, count, counter);
}

detail::RawBuffer Stream::add_previous(const detail::RawBuffer& input) {
    const Turn turn(*state_);
    return state_->add_previous(input);
}

void Stream::add_launch(const std::shared_ptr<detail::KernelState>& kernel, const Range& range,
                        std::span<const detail::Argument> arguments) {
    const Turn turn(*state_);
    state_->add_launch(kernel, range, arguments);
}

void Stream::add_host_stage(Stage stage, const std::vector<const detail::RawBuffer*>& wanted) {
    const Turn turn(*state_);
    state_->add_host_stage(std::move(stage), wanted);
}

StreamReport Stream::run(const Source& source, const Stage& sink, const std::stop_token& stop) {
    const Turn turn(*state_);
    return state_->run(source, sink, stop);
}

}  // namespace chorus
