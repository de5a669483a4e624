/// Fails each of the host's allocations in turn, on whichever thread makes it.
#include "support/checks.hpp"
#include "support/rig.hpp"

namespace chorus::test {
namespace {

std::atomic<std::int64_t> allocations_until_failure = 0;

}  // namespace
}  // namespace chorus::test

// The linker sends this program's calls of `operator new` here.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" void* __real__Znwm(std::size_t size);
extern "C" void* __wrap__Znwm(std::size_t size) {
    std::atomic<std::int64_t>& left = chorus::test::allocations_until_failure;
    if (left > 0 && left.fetch_sub(1) == 1) throw std::bad_alloc();
    return __real__Znwm(size);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace chorus::test {
namespace {

/// A program with uploads, staging, halos, private copies, a fill and a removal.
class FailingProgram {
public:
    static constexpr std::uint64_t words = 512;

    FailingProgram(Rig::Mode mode, bool has_peers) : rig_(devices(has_peers), mode, {.shares = {1, 1, 1}}) {
        step_.code.body = [](const SimulatedChunk& chunk) {
            for (std::uint64_t id = chunk.ids.begin[0]; id < chunk.ids.end[0]; ++id)
                chunk.at<Rig::Word>(1, id) = chunk.at<Rig::Word>(0, saturating_subtract(id, 1)) + 1;
        };
        scatter_.code.body = [](const SimulatedChunk& chunk) {
            for (std::uint64_t id = chunk.ids.begin[0]; id < chunk.ids.end[0]; ++id)
                chunk.at<Rig::Word>(0, words - 1 - id) += 10;
        };
        rig_.engine().launch(step(input_, bystander_));
        rig_.engine().wait_for_all();
    }

    /// False if the program ended before that allocation.
    bool run(std::int64_t failing_allocation) {
        Engine& engine = rig_.engine();
        const Merging merging{4, 4, ByteRange{0, 4 * words}};
        std::array launches{
            step(input_, a_), step(a_, b_), step(b_, a_),
            rig_.request(scatter_, line_of(words), {{a_, Access::merge, all(), nullptr, {}, merging}})};
        const Pattern zero = std::make_shared<std::vector<std::byte>>(1);
        std::string error;
        error.reserve(1000);

        allocations_until_failure = failing_allocation;
        try {
            for (LaunchRequest& launch : launches) engine.launch(std::move(launch));
            engine.fill(b_, ByteRange{0, 4 * words}, zero);
            engine.remove_buffer(b_);
            const std::span<const Rig::Word> result = rig_.host(a_, Access::read);
            if (std::ranges::count(result, 13U) != words) error = "a wrong result";
        } catch (const std::exception& thrown) {
            error = message_of(thrown);
        }
        engine.settle();
        const bool has_struck = allocations_until_failure.exchange(0) <= 0;
        EXPECT_THAT(error, testing::AnyOf(IsEmpty(), HasSubstr("out of memory")));

        // The engine goes on, and what the interrupted tasks only read or never named is still there.
        EXPECT_THAT(rig_.host(bystander_, Access::read), Each(1U));
        engine.wait(*engine.launch(step(input_, a_)));
        EXPECT_THAT(rig_.host(a_, Access::read), Each(1U));
        return has_struck;
    }

private:
    static std::vector<Spec> devices(bool has_peers) {
        std::vector<Spec> specs = unlike({card(), card(), processor()});
        if (has_peers) specs[0].peer_rate = specs[1].peer_rate = 1e11;
        return specs;
    }

    LaunchRequest step(BufferId from, BufferId to) {
        return rig_.request(step_, line_of(words),
                            {{from, Access::read, each().halo(1)}, {to, Access::overwrite, each()}});
    }

    Rig rig_;
    const BufferId input_ = rig_.buffer(words, false);
    const BufferId bystander_ = rig_.buffer(words);
    const BufferId a_ = rig_.buffer(words);
    const BufferId b_ = rig_.buffer(words, false);
    Rig::Kernel step_ = rig_.kernel(1e-9);
    Rig::Kernel scatter_ = rig_.kernel(1e-9);
};

void fail_each_allocation(Rig::Mode mode, bool has_peers) {
    std::int64_t allocation = 1;
    for (; !testing::Test::HasFailure(); ++allocation) {
        SCOPED_TRACE(allocation);
        if (!FailingProgram(mode, has_peers).run(allocation)) break;
    }
    EXPECT_GT(allocation, 200);
}

TEST(Allocations, EachMayFailAndTheEngineGoesOn) {
    for (const bool has_peers : {false, true}) fail_each_allocation(Rig::Mode::with_data, has_peers);
}

TEST(Allocations, SoMayThoseOfWorkersAndCopyThreads) {
    fail_each_allocation(Rig::Mode::threaded, false);
}

}  // namespace
}  // namespace chorus::test
