#include "ranks/mpi_baselines.hpp"

#include "base/error.hpp"
#include "base/memory.hpp"
#include "base/signal.hpp"
#include "baselines/plain_opencl.hpp"
#include "ranks/ranks.hpp"

#include <climits>
#include <cstring>

namespace chorus::bench {
namespace {

/// An array that each rank has an equal part of, in whole units.
class EqualParts {
public:
    EqualParts(std::size_t units, Bytes unit_size) : unit_size_(unit_size) {
        if (units < ranks::count() || units * unit_size > INT_MAX)
            fail("the hand-written baseline needs work for each rank, and under 2 GiB. Use --no-baselines");
        for (std::size_t rank = 0; rank < ranks::count(); ++rank) {
            const std::size_t first = rank * units / ranks::count();
            starts_.push_back(static_cast<int>(first * unit_size));
            sizes_.push_back(static_cast<int>(((rank + 1) * units / ranks::count() - first) * unit_size));
        }
    }

    Bytes start() const { return static_cast<Bytes>(starts_[ranks::own()]); }
    Bytes size() const { return static_cast<Bytes>(sizes_[ranks::own()]); }
    std::size_t first_unit() const { return start() / unit_size_; }
    std::size_t units() const { return size() / unit_size_; }

    void gather(void* all) const {
        MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_BYTE, all, sizes_.data(), starts_.data(), MPI_BYTE,
                       MPI_COMM_WORLD);
    }

private:
    Bytes unit_size_;
    std::vector<int> starts_;
    std::vector<int> sizes_;
};

/// Host memory and its buffer, which on a CPU are the same.
class Mirrored {
public:
    Mirrored(const Seat& seat, Bytes size, Bytes stagger = 0)
        : queue_(seat.queue),
          in_place_(seat.member.info.in_place),
          pageable_(in_place_ ? allocate_pageable(size + stagger) : nullptr),
          pinned_(in_place_ ? nullptr : std::make_unique<PinnedMemory>(seat, size)),
          host(in_place_ ? pageable_.get() + stagger : pinned_->bytes().data()),
          buffer(seat.context, in_place_ ? cl_mem_flags{CL_MEM_USE_HOST_PTR} : 0, size,
                 in_place_ ? host : nullptr) {}

    void up(Bytes offset, Bytes size) const {
        if (!in_place_ && size > 0) queue_.enqueueWriteBuffer(buffer, CL_FALSE, offset, size, host + offset);
    }

    void down(Bytes offset, Bytes size) const {
        if (!in_place_ && size > 0) queue_.enqueueReadBuffer(buffer, CL_FALSE, offset, size, host + offset);
    }

private:
    cl::CommandQueue queue_;
    bool in_place_;
    HostMemory pageable_;
    std::unique_ptr<PinnedMemory> pinned_;

public:
    std::byte* const host;
    const cl::Buffer buffer;
};

class HeatOnMpi final : public Contestant {
public:
    HeatOnMpi(const Options& options, std::span<const float> start, std::size_t width, int steps)
        : start_(std::as_bytes(start)),
          width_(width),
          steps_(steps),
          seat_(open_seats(options).front()),
          rows_(start.size() / width, row()),
          strips_{Mirrored(seat_, height() * row()), Mirrored(seat_, height() * row(), 4 * kibibyte + 512)} {
        const cl::Program program = seat_.build(example_source("heat.cl"));
        for (std::size_t side = 0; side < 2; ++side)
            kernels_.at(side) = kernel_with(program, "heat", strips_.at(side).buffer,
                                            strips_.at(1 - side).buffer, width_, height());
    }

    std::vector<std::string> settings() const override {
        return {"the driver's groups", "its own groups", "the driver's groups, borders first",
                "its own groups, borders first"};
    }

    void choose(std::size_t setting) override {
        own_groups_ = setting % 2 == 1 && width_ % group == 0;
        borders_first_ = setting >= 2 && rows_.units() > 2;
    }

    void prepare() override {
        std::memcpy(strips_[0].host, &start_[rows_.start() - above_ * row()], height() * row());
    }

    void run() override {
        strips_[0].up(0, height() * row());
        for (int step = 0; step < steps_; ++step) advance(static_cast<std::size_t>(step % 2));
        strips_[0].down(above_ * row(), rows_.size());
        seat_.queue.finish();
    }

    std::span<std::byte> result() override {
        plate_.resize(start_.size());
        std::memcpy(&plate_[rows_.start()], strips_[0].host + above_ * row(), rows_.size());
        rows_.gather(plate_.data());
        return plate_;
    }

private:
    static constexpr std::size_t group = 256;

    Bytes row() const { return width_ * sizeof(float); }
    std::size_t height() const { return above_ + rows_.units() + below_; }

    void compute(std::size_t side, std::size_t first, std::size_t rows) const {
        if (rows > 0)
            seat_.queue.enqueueNDRangeKernel(kernels_.at(side), {0, first}, {width_, rows},
                                             own_groups_ ? cl::NDRange(group, 1) : cl::NullRange);
    }

    void advance(std::size_t side) const {
        const Mirrored& next = strips_.at(1 - side);
        const std::size_t last = above_ + rows_.units() - 1;
        compute(side, above_, borders_first_ ? above_ : rows_.units());
        if (borders_first_) compute(side, last, below_);
        next.down(above_ * row(), above_ * row());
        next.down(last * row(), below_ * row());
        cl::Event borders;
        if (borders_first_) {
            seat_.queue.enqueueMarkerWithWaitList(nullptr, &borders);
            compute(side, 2 * above_, rows_.units() - above_ - below_);
            seat_.queue.flush();
        }
        borders_first_ ? borders.wait() : seat_.queue.finish();

        const auto rank = static_cast<int>(ranks::own());
        const int upper = above_ > 0 ? rank - 1 : MPI_PROC_NULL;
        const int lower = below_ > 0 ? rank + 1 : MPI_PROC_NULL;
        const auto size = static_cast<int>(row());
        std::array<MPI_Request, 4> requests{};
        MPI_Irecv(next.host, size, MPI_BYTE, upper, 0, MPI_COMM_WORLD, requests.data());
        MPI_Irecv(next.host + (last + below_) * row(), size, MPI_BYTE, lower, 0, MPI_COMM_WORLD,
                  &requests[1]);
        MPI_Isend(next.host + above_ * row(), size, MPI_BYTE, upper, 0, MPI_COMM_WORLD, &requests[2]);
        MPI_Isend(next.host + last * row(), size, MPI_BYTE, lower, 0, MPI_COMM_WORLD, &requests[3]);
        wait_gently(requests, borders_first_ ? 0 : 1);
        next.up(0, above_ * row());
        next.up((last + 1) * row(), below_ * row());
    }

    std::span<const std::byte> start_;
    std::size_t width_;
    int steps_;
    std::size_t above_ = ranks::own() > 0 ? 1 : 0;
    std::size_t below_ = ranks::own() + 1 < ranks::count() ? 1 : 0;
    Seat seat_;
    EqualParts rows_;
    std::array<Mirrored, 2> strips_;
    std::array<cl::Kernel, 2> kernels_;
    bool own_groups_ = false;
    bool borders_first_ = false;
    std::vector<std::byte> plate_;
};

class NbodyOnMpi final : public Contestant {
public:
    NbodyOnMpi(const Options& options, std::span<const example::Float4> start, float step_time, int steps)
        : start_(std::as_bytes(start)),
          steps_(steps),
          seat_(open_seats(options).front()),
          bodies_(start.size(), sizeof(example::Float4)),
          positions_(seat_, start_.size()),
          velocities_(seat_.context, CL_MEM_READ_WRITE, start_.size()),
          accelerations_(seat_.context, CL_MEM_READ_WRITE, start_.size()) {
        const cl::Program program = seat_.build(example_source("nbody.cl"));
        kernels_ = {
            kernel_with(program, "force", positions_.buffer, accelerations_, static_cast<int>(start.size())),
            kernel_with(program, "integrate", positions_.buffer, velocities_, accelerations_, step_time)};
    }

    std::vector<std::string> settings() const override {
        return {"the driver's groups", "groups of 16", "groups of 64"};
    }
    void choose(std::size_t setting) override {
        const std::size_t size = std::size_t{4} << (2 * setting);
        group_ = setting > 0 && bodies_.units() % size == 0 ? cl::NDRange(size) : cl::NullRange;
    }

    void prepare() override { std::ranges::copy(start_, positions_.host); }

    void run() override {
        seat_.queue.enqueueFillBuffer(velocities_, 0.0F, bodies_.start(), bodies_.size());
        for (int step = 0; step < steps_; ++step) {
            if (step > 0) bodies_.gather(positions_.host);
            positions_.up(0, start_.size());
            for (const cl::Kernel& kernel : kernels_)
                seat_.queue.enqueueNDRangeKernel(kernel, bodies_.first_unit(), bodies_.units(), group_);
            positions_.down(bodies_.start(), bodies_.size());
            seat_.queue.finish();
        }
    }

    std::span<std::byte> result() override {
        bodies_.gather(positions_.host);
        return {positions_.host, start_.size()};
    }

private:
    std::span<const std::byte> start_;
    int steps_;
    Seat seat_;
    EqualParts bodies_;
    Mirrored positions_;
    cl::Buffer velocities_;
    cl::Buffer accelerations_;
    std::array<cl::Kernel, 2> kernels_;
    cl::NDRange group_;
};

}  // namespace

void wait_gently(std::span<MPI_Request> requests, Seconds spin) {
    const auto is_done = [&] {
        int done = 0;
        MPI_Testall(static_cast<int>(requests.size()), requests.data(), &done, MPI_STATUSES_IGNORE);
        return done != 0;
    };
    if (spin_until(spin, is_done)) return;
    while (!is_done()) std::this_thread::sleep_for(std::chrono::microseconds(50));
}

std::unique_ptr<Contestant> heat_on_mpi(const Options& options, std::span<const float> start,
                                        std::size_t width, int steps) {
    return std::make_unique<HeatOnMpi>(options, start, width, steps);
}

std::unique_ptr<Contestant> nbody_on_mpi(const Options& options, std::span<const example::Float4> start,
                                         float step_time, int steps) {
    return std::make_unique<NbodyOnMpi>(options, start, step_time, steps);
}

}  // namespace chorus::bench
