#include "baselines/frames.hpp"

#include "base/clock.hpp"
#include "baselines/plain_opencl.hpp"

#include <fmt/core.h>

#include <deque>

namespace chorus::bench {
namespace {

/// One frame's memory on one device, and the kernels that are set up for it.
class FrameSlot {
public:
    enum class Memory : std::uint8_t { pageable, pinned, in_place };

    FrameSlot(const Seat& seat, const cl::Program& program, const Footage& footage, Memory memory)
        : size_(footage.size), in_place_(memory == Memory::in_place) {
        const auto travelling = [&](Bytes size, cl::Buffer& buffer) {
            std::byte* const host = memory == Memory::pinned
                                        ? pinned_.emplace_back(seat, size).bytes().data()
                                        : pageable_.emplace_back(allocate_pageable(size)).get();
            buffer = cl::Buffer(seat.context, in_place_ ? CL_MEM_USE_HOST_PTR : 0, size,
                                in_place_ ? host : nullptr);
            return host;
        };
        pixels = {reinterpret_cast<std::uint8_t*>(travelling(size_.pixels(), pixels_)), size_.pixels()};
        shown = {reinterpret_cast<std::uint8_t*>(travelling(size_.pixels(), shown_)), size_.pixels()};
        sums = {reinterpret_cast<example::Score*>(travelling(size_.block_columns() * sizeof sums[0], sums_)),
                size_.block_columns()};
        levels_ = cl::Buffer(seat.context, 0, size_.blocks() * 64 * sizeof(cl_short));
        scores_ = cl::Buffer(seat.context, 0, size_.blocks() * sizeof(cl_uint2));
        example::Quantiser tables = footage.quantiser;
        steps_ = cl::Buffer(seat.context, CL_MEM_COPY_HOST_PTR, sizeof tables.steps, tables.steps.data());
        reciprocals_ =
            cl::Buffer(seat.context, CL_MEM_COPY_HOST_PTR, sizeof tables.steps, tables.reciprocals.data());
        quantise_ =
            kernel_with(program, "quantise", pixels_, levels_, reciprocals_, size_.width, size_.height);
        reconstruct_ = kernel_with(program, "reconstruct", levels_, pixels_, shown_, scores_, steps_,
                                   size_.width, size_.height);
        tally_ = kernel_with(program, "tally", scores_, sums_, static_cast<int>(size_.block_rows()));
    }

    /// The queues are for uploads, kernels and downloads.
    void start(const std::array<cl::CommandQueue, 3>& queues, const cl::NDRange& local, cl_bool blocking) {
        std::vector<cl::Event> uploaded(in_place_ ? 0 : 1);
        if (!in_place_)
            queues[0].enqueueWriteBuffer(pixels_, blocking, 0, pixels.size(), pixels.data(), nullptr,
                                         uploaded.data());
        queues[0].flush();
        const cl::NDRange blocks(size_.block_columns(), size_.block_rows());
        queues[1].enqueueNDRangeKernel(quantise_, cl::NullRange, blocks, local, &uploaded);
        queues[1].enqueueNDRangeKernel(reconstruct_, cl::NullRange, blocks, local);
        queues[1].enqueueNDRangeKernel(tally_, cl::NullRange, size_.block_columns(), cl::NullRange, nullptr,
                                       &done);
        queues[1].flush();
        if (in_place_) return;
        const std::vector computed{done};
        queues[2].enqueueReadBuffer(shown_, blocking, 0, shown.size(), shown.data(), &computed);
        queues[2].enqueueReadBuffer(sums_, blocking, 0, sums.size_bytes(), sums.data(), nullptr, &done);
        queues[2].flush();
    }

    std::span<std::uint8_t> pixels;
    std::span<std::uint8_t> shown;
    std::span<example::Score> sums;
    cl::Event done;

private:
    example::PlaneSize size_;
    bool in_place_;
    std::deque<PinnedMemory> pinned_;
    std::vector<HostMemory> pageable_;
    cl::Buffer pixels_, shown_, sums_, levels_, scores_, steps_, reciprocals_;
    cl::Kernel quantise_, reconstruct_, tally_;
};

class NaiveFrames final : public FootageContestant {
public:
    NaiveFrames(const Seat& seat, const Footage& footage)
        : FootageContestant(footage),
          seat_(seat),
          slot_(seat, seat.build(example_source("video.cl")), footage, FrameSlot::Memory::pageable) {}

    void run() override {
        for (std::uint64_t number = 0; number < footage_.length; ++number) {
            produce(number, slot_.pixels);
            slot_.start({seat_.queue, seat_.queue, seat_.queue}, cl::NullRange, CL_TRUE);
            consume(slot_.shown, slot_.sums);
        }
    }

private:
    Seat seat_;
    FrameSlot slot_;
};

class TunedFrames final : public FootageContestant {
public:
    TunedFrames(const std::vector<Seat>& seats, const Footage& footage) : FootageContestant(footage) {
        const Seat& first = seats.front();
        const bool is_card = first.member.traits.memory.needs_pinned;
        const bool in_place = first.member.traits.zero_copy;
        const std::vector<std::size_t> depths =
            is_card ? std::vector<std::size_t>{3, 4, 6} : std::vector<std::size_t>{2};
        for (const std::size_t depth : depths) {
            settings_.push_back({depth, 0});
            for (const std::size_t group : {64U, 128U}) {
                if (footage.size.block_columns() % group == 0 && (is_card || group == 64))
                    settings_.push_back({depth, group});
            }
        }
        std::vector<cl::Program> programs;
        for (const Seat& seat : seats) {
            if (seat.member.traits.device_class != first.member.traits.device_class) break;
            programs.push_back(seat.build(example_source("video.cl")));
            queues_.push_back({seat.another_queue(), seat.queue, seat.another_queue()});
        }
        const auto memory = in_place ? FrameSlot::Memory::in_place : FrameSlot::Memory::pinned;
        for (std::size_t index = 0; index < depths.back() * programs.size(); ++index)
            slots_.emplace_back(seats[index % programs.size()], programs[index % programs.size()], footage,
                                memory);
    }

    std::vector<std::string> settings() const override {
        std::vector<std::string> names;
        names.reserve(settings_.size());
        for (const auto& [depth, group] : settings_)
            names.push_back(
                fmt::format("{} frames a device, {}", depth,
                            group == 0 ? "the driver's groups" : fmt::format("groups of {}", group)));
        return names;
    }

    void choose(std::size_t setting) override { setting_ = settings_[setting]; }

    void run() override {
        const std::size_t in_flight = setting_.depth * queues_.size();
        for (std::uint64_t number = 0; number < footage_.length + in_flight; ++number) {
            FrameSlot& slot = slots_[number % in_flight];
            if (number >= in_flight) {
                slot.done.wait();
                consume(slot.shown, slot.sums);
            }
            if (number >= footage_.length) continue;
            produce(number, slot.pixels);
            slot.start(queues_[number % queues_.size()],
                       setting_.group == 0 ? cl::NullRange : cl::NDRange(setting_.group, 1), CL_FALSE);
        }
    }

private:
    struct Setting {
        std::size_t depth;
        std::size_t group;
    };

    std::vector<Setting> settings_;
    Setting setting_{};
    std::vector<std::array<cl::CommandQueue, 3>> queues_;  ///< By device.
    std::deque<FrameSlot> slots_;
};

}  // namespace

void add_frame_baselines(Contest& contest, const Options& options, const Footage& footage) {
    const std::vector<Seat> seats = open_seats(options);
    contest.add("naive", std::make_unique<NaiveFrames>(seats.front(), footage));
    contest.add("hand_tuned", std::make_unique<TunedFrames>(seats, footage));
}

std::optional<Seconds> two_way_link_seconds(const Options& options, Bytes frame) {
    constexpr int frames = 100;
    constexpr int tries = 7;
    const Seat seat = open_seats(options).front();
    if (!seat.member.traits.memory.needs_pinned) return std::nullopt;
    const cl::CommandQueue downloads = seat.another_queue();
    const PinnedMemory sent(seat, frame);
    const PinnedMemory received(seat, frame);
    const cl::Buffer target(seat.context, 0, frame);
    const cl::Buffer origin(seat.context, 0, frame);
    downloads.enqueueFillBuffer(origin, cl_uchar{1}, 0, frame);

    std::vector<Seconds> times;
    for (int attempt = 0; attempt < tries; ++attempt) {
        const Seconds start = steady_now();
        for (int index = 0; index < frames; ++index) {
            seat.queue.enqueueWriteBuffer(target, CL_FALSE, 0, frame, sent.bytes().data());
            seat.queue.flush();
            downloads.enqueueReadBuffer(origin, CL_FALSE, 0, frame, received.bytes().data());
            downloads.flush();
        }
        seat.queue.finish();
        downloads.finish();
        times.push_back((steady_now() - start) / frames);
    }
    return std::ranges::min(times);
}

}  // namespace chorus::bench
