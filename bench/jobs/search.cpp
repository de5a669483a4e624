#include "baselines/plain_opencl.hpp"
#include "job.hpp"

namespace chorus::bench {
namespace {

/// Only the last of the numbers from 1 on is a hit, so every contestant has to try them all.
struct Hunt {
    static constexpr std::uint32_t bits = 64;

    std::uint64_t last;
    std::uint32_t rounds;

    std::uint64_t challenge() const {
        std::uint64_t n = last;
        for (std::uint32_t round = 0; round < rounds; ++round) {
            n = (n ^ n >> 30U) * 0xBF58476D1CE4E5B9;
            n = (n ^ n >> 27U) * 0x94D049BB133111EB;
            n ^= n >> 31U;
        }
        return n;
    }
};

class SearchContestant : public Contestant {
public:
    std::span<std::byte> result() final { return std::as_writable_bytes(std::span(&lowest_, 1)); }

protected:
    std::uint64_t lowest_ = 0;
};

class SearchOnChorus final : public SearchContestant {
public:
    SearchOnChorus(const Runtime& runtime, const Hunt& hunt)
        : job_(example_kernel(runtime, "search.cl", "search"), 1, hunt.last + 1), hunt_(hunt) {}

    void run() override {
        lowest_ = job_.search(hunt_.challenge(), Hunt::bits, hunt_.rounds).hit.value_or(UINT64_MAX);
    }

private:
    LongJob job_;
    Hunt hunt_;
};

/// Not every driver has ids beyond 32 bits, so the range is folded into two dimensions.
class GiantLaunch final : public SearchContestant {
public:
    GiantLaunch(Seat seat, const Hunt& hunt)
        : seat_(std::move(seat)),
          rows_(hunt.last / row),
          found_(seat_.context, CL_MEM_READ_WRITE, sizeof lowest_) {
        const std::string ids =
            "ulong number() { return 1 + ((ulong)get_global_id(1) << 20) + get_global_id(0); }\n"
            "#define get_global_id(d) number()\n";
        kernel_ = kernel_with(seat_.build(ids + example_source("search.cl")), "search", found_,
                              hunt.challenge(), Hunt::bits, hunt.rounds);
    }

    std::vector<std::string> settings() const override { return {"groups of 128", "groups of 256"}; }
    void choose(std::size_t setting) override { group_ = std::size_t{128} << setting; }

    void run() override {
        seat_.queue.enqueueFillBuffer(found_, UINT64_MAX, 0, sizeof lowest_);
        seat_.queue.enqueueNDRangeKernel(kernel_, cl::NullRange, {row, rows_}, {group_, 1});
        seat_.queue.enqueueReadBuffer(found_, CL_TRUE, 0, sizeof lowest_, &lowest_);
    }

    static constexpr std::uint64_t row = 1 << 20;

private:
    Seat seat_;
    std::size_t rows_;
    std::size_t group_ = 256;
    cl::Buffer found_;
    cl::Kernel kernel_;
};

class Search final : public Job {
public:
    Search(const Hunt& hunt, bool has_card) : hunt_(hunt), has_card_(has_card) {}

    std::string size() const override {
        return fmt::format("{} numbers, {} rounds", hunt_.last, hunt_.rounds);
    }
    Bytes data_bytes() const override { return sizeof(std::uint64_t); }
    bool needs_a_card() const override { return has_card_; }

    std::unique_ptr<Contestant> on_chorus(const Runtime& runtime) override {
        return std::make_unique<SearchOnChorus>(runtime, hunt_);
    }

    void add_rivals(Contest& contest, const Request& request) override {
        contest.add("giant_launch",
                    std::make_unique<GiantLaunch>(open_seats(request.options).front(), hunt_));
    }

    void check(std::span<const std::byte> result) override {
        const std::uint64_t found = elements_of<std::uint64_t>(result).front();
        if (found != hunt_.last) fail("it found {}, and should have found {}", found, hunt_.last);
    }

    void conclude(const Contest& /*contest*/, const Request& /*request*/, Json& figures) override {
        figures["numbers_per_second"] = real(hunt_.last) / figures["seconds"].get<Seconds>();
        figures["part_of_a_host_core"] = figures["host_cores"].get<double>();
    }

private:
    Hunt hunt_;
    bool has_card_;
};

}  // namespace

std::unique_ptr<Job> search_job(const Request& request) {
    const bool has_card = enumerate_devices(request.options).front().traits.memory.needs_pinned;
    const std::uint64_t usual = has_card ? 10'000'000'000 : 100'000'000 * side_factor() * side_factor();
    return std::make_unique<Search>(
        Hunt{round_up(request.size ? request.size->count() : usual, GiantLaunch::row),
             static_cast<std::uint32_t>(request.steps.value_or(has_card ? 128 : 4))},
        has_card);
}

}  // namespace chorus::bench
