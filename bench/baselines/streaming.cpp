#include "baselines/streaming.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <deque>

namespace chorus::bench {
namespace {

class Streaming : public Contestant {
protected:
    Streaming(Seat seat, StreamingJob job) : seat_(std::move(seat)), job_(std::move(job)) {
        for (std::size_t index = 0; index <= job_.inputs.size(); ++index) {
            buffers_.emplace_back(seat_.context, CL_MEM_READ_WRITE, size());
        }
        kernel_ = job_.make_kernel(seat_, seat_.build(example_source(job_.file)), buffers_);
    }

    Bytes size() const { return job_.inputs.front().size(); }
    const cl::Buffer& output() const { return buffers_[job_.inputs.size()]; }
    cl::NDRange range(std::size_t x, std::size_t rows) const {
        return job_.width == 1 ? cl::NDRange(rows) : cl::NDRange(x, rows);
    }

    Seat seat_;
    StreamingJob job_;
    std::vector<cl::Buffer> buffers_;
    cl::Kernel kernel_;
};

class Naive final : public Streaming {
public:
    Naive(const Seat& seat, const StreamingJob& job) : Streaming(seat, job), result_(size()) {}

    void run() override {
        for (std::size_t index = 0; index < job_.inputs.size(); ++index) {
            seat_.queue.enqueueWriteBuffer(buffers_[index], CL_TRUE, 0, size(), job_.inputs[index].data());
        }
        seat_.queue.enqueueNDRangeKernel(kernel_, cl::NullRange, range(job_.width, job_.rows));
        seat_.queue.enqueueReadBuffer(output(), CL_TRUE, 0, size(), result_.data());
    }

    std::span<std::byte> result() override { return result_; }

private:
    std::vector<std::byte> result_;
};

class HandTuned : public Streaming {
public:
    HandTuned(const Seat& seat, const StreamingJob& job)
        : Streaming(seat, job), uploads_(seat.another_queue()), downloads_(seat.another_queue()) {
        for (const auto input : job.inputs)
            std::ranges::copy(input, pinned_.emplace_back(seat, size()).bytes().begin());
        pinned_.emplace_back(seat, size());

        // PoCL miscompiles a small launch at a large offset, and such pieces would not pay anyway.
        constexpr std::size_t least_items = 100'000;
        const std::size_t most_pieces = seat.member.traits.memory.needs_pinned ? 128 : 4;
        for (std::size_t pieces = 1; pieces <= most_pieces; pieces *= 2) {
            if (pieces > 1 && job.width * (job.rows / group_rows() / pieces) * group_rows() < least_items)
                break;
            settings_.push_back({pieces, false});
            if (job.rows % group_rows() == 0 && (job.width == 1 || job.width % group_width == 0))
                settings_.push_back({pieces, true});
        }
    }

    std::vector<std::string> settings() const override {
        std::vector<std::string> names;
        names.reserve(settings_.size());
        for (const Setting& setting : settings_) {
            names.push_back(fmt::format("{} pieces, {}", setting.pieces,
                                        setting.own_groups ? "groups of 256" : "the driver's groups"));
        }
        return names;
    }

    void choose(std::size_t setting) override { setting_ = settings_[setting]; }

    void run() override { run_from(0); }

    std::span<std::byte> result() override { return pinned_.back().bytes(); }

protected:
    void run_from(std::size_t first_piece) {
        const Bytes row = size() / job_.rows;
        std::size_t sent = saturating_subtract(edge(first_piece), job_.halo);
        for (std::size_t piece = first_piece; piece < setting_.pieces; ++piece) {
            const std::size_t first = edge(piece);
            const std::size_t end = edge(piece + 1);
            const std::size_t needed = std::min(job_.rows, end + job_.halo);
            std::vector<cl::Event> ready(1);
            for (std::size_t index = 0; index < job_.inputs.size() && needed > sent; ++index) {
                uploads_.enqueueWriteBuffer(buffers_[index], CL_FALSE, sent * row, (needed - sent) * row,
                                            &pinned_[index].bytes()[sent * row], nullptr, ready.data());
            }
            if (std::exchange(sent, needed) == needed) ready.clear();
            uploads_.flush();

            std::vector<cl::Event> computed(1);
            seat_.queue.enqueueNDRangeKernel(
                kernel_, range(0, first), range(job_.width, end - first),
                setting_.own_groups ? range(group_width, group_rows()) : cl::NullRange, &ready,
                computed.data());
            seat_.queue.flush();
            downloads_.enqueueReadBuffer(output(), CL_FALSE, first * row, (end - first) * row,
                                         &result()[first * row], &computed);
            downloads_.flush();
        }
        downloads_.finish();
    }
    struct Setting {
        std::size_t pieces;
        bool own_groups;
    };

    static constexpr std::size_t group_width = 64;
    std::size_t group_rows() const { return job_.width == 1 ? 256 : 4; }

    std::size_t edge(std::size_t piece) const {
        return piece == setting_.pieces ? job_.rows
                                        : job_.rows / group_rows() * piece / setting_.pieces * group_rows();
    }

    cl::CommandQueue uploads_;
    cl::CommandQueue downloads_;
    std::deque<PinnedMemory> pinned_;
    std::vector<Setting> settings_;
    Setting setting_{};
};

class HandSplit final : public HandTuned {
public:
    HandSplit(const Seat& card, Seat cpu, const StreamingJob& job)
        : HandTuned(card, job), cpu_(std::move(cpu)) {
        for (const PinnedMemory& memory : pinned_)
            views_.emplace_back(cpu_.context, CL_MEM_USE_HOST_PTR, size(), memory.bytes().data());
        cpu_kernel_ = job.make_kernel(cpu_, cpu_.build(example_source(job.file)), views_);
        setting_ = settings_.back();
        setting_.pieces = pieces;
    }

    std::vector<std::string> settings() const override {
        std::vector<std::string> names;
        for (std::size_t share = least_share; share <= pieces - least_share; share += 2)
            names.push_back(fmt::format("{}/{} on the CPU", share, pieces));
        return names;
    }

    void choose(std::size_t setting) override { share_ = least_share + 2 * setting; }

    void run() override {
        cpu_.queue.enqueueNDRangeKernel(cpu_kernel_, cl::NullRange, range(job_.width, edge(share_)));
        cpu_.queue.flush();
        run_from(share_);
        cpu_.queue.finish();
    }

    static constexpr std::size_t pieces = 32;

private:
    static constexpr std::size_t least_share = 8;

    Seat cpu_;
    std::vector<cl::Buffer> views_;
    cl::Kernel cpu_kernel_;
    std::size_t share_ = least_share;
};

}  // namespace

void add_streaming_baselines(Contest& contest, const Options& options, const StreamingJob& job) {
    const std::vector<Seat> seats = open_seats(options);
    const Seat& seat = seats.front();
    contest.add("naive", std::make_unique<Naive>(seat, job));
    contest.add("hand_tuned", std::make_unique<HandTuned>(seat, job));
    const bool card_and_cpu =
        seats.size() == 2 && seat.member.traits.memory.needs_pinned && seats.back().member.info.in_place;
    if (card_and_cpu && job.width == 1 && job.rows >= HandSplit::pieces * mebibyte) {
        contest.add("hand_split", std::make_unique<HandSplit>(seat, seats.back(), job));
    }
}

}  // namespace chorus::bench
