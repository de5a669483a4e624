/// Asks the planner which bytes would move. Nothing is carried out.
#include "memory/planner.hpp"
#include "sched/partition.hpp"
#include "support/checks.hpp"
#include "support/rig.hpp"

namespace chorus::test {
namespace {

struct Traffic {
    std::vector<Bytes> up;
    std::vector<Bytes> down;
    std::vector<Bytes> allocated;
};

class PlannerOnDevices : public testing::TestWithParam<unsigned> {
protected:
    static constexpr std::uint64_t width = 96;
    static constexpr std::uint64_t height = 2 * 101;
    static constexpr Bytes row = width * 4;
    static constexpr Bytes size = row * height;

    void start(const Spec& spec) { planner_.emplace(Topology(std::vector(GetParam(), spec.traits))); }
    Planner& planner() { return *planner_; }
    BufferId buffer() { return planner().add_buffer(size, {nullptr, PinningDomain()}); }

    SliceRange share(DeviceId device) const {
        return range_of(divide(std::vector(GetParam(), 1.0), shape_.slices()), device);
    }
    Bytes own_bytes(DeviceId device) const { return shape_.items(share(device)) * 4; }
    static Bytes neighbours(DeviceId device) {
        return Bytes{device > 0 ? 1U : 0U} + (device + 1 < GetParam() ? 1 : 0);
    }

    /// Splits a launch evenly. Each argument is another buffer.
    Traffic launch(const std::vector<Rig::Argument>& arguments) {
        LaunchFootprint footprint{shape_, {}};
        std::vector<BufferId> buffers;
        for (const Rig::Argument& argument : arguments) {
            footprint.uses.push_back(
                {buffers.size(), argument.access, Extent(argument.footprint, shape_, 4, size)});
            buffers.push_back(argument.buffer);
        }
        const LaunchView job{&footprint, buffers};
        for (DeviceId device = 0; device < GetParam(); ++device) {
            PlannedChunk chunk{job, device, share(device), share(device)};
            planner().run({&chunk, 1});
        }
        return traffic();
    }

    Traffic traffic() {
        const std::vector<Bytes> zeros(GetParam());
        Traffic result{zeros, zeros, zeros};
        for (const Step& step : std::exchange(planner().schedule().steps(), {})) {
            if (const auto* copy = std::get_if<step::Copy>(&step.action);
                copy != nullptr && step.device != the_host) {
                if (copy->from.is_on_host()) result.up[step.device] += copy->size;
                if (copy->to.is_on_host()) result.down[step.device] += copy->size;
            }
            if (const auto* block = std::get_if<step::Allocate>(&step.action);
                block != nullptr && !block->view_of) {
                result.allocated[step.device] += block->size;
            }
        }
        return result;
    }

private:
    Shape shape_ = plane_of(width, height);
    std::optional<Planner> planner_;
};

TEST_P(PlannerOnDevices, EachDeviceGetsItsPartOnceAndReturnsItWhenAsked) {
    start(card());
    const BufferId in = buffer();
    const BufferId out = buffer();
    const std::vector<Rig::Argument> arguments{{in, Access::read, each()}, {out, Access::overwrite, each()}};
    const Traffic first = launch(arguments);
    EXPECT_THAT(first.down, Each(0U));
    EXPECT_THAT(launch(arguments).up, Each(0U));

    planner().host_access(out, ByteRange{0, size}, Access::read);
    const Traffic read = traffic();
    for (DeviceId device = 0; device < GetParam(); ++device) {
        EXPECT_EQ(first.up[device], own_bytes(device));
        EXPECT_EQ(read.down[device], own_bytes(device));
    }
    planner().host_access(out, ByteRange{0, size}, Access::read);
    EXPECT_THAT(traffic().down, Each(0U));
}

TEST_P(PlannerOnDevices, AStencilStepMovesOnlyTheHaloRows) {
    start(card());
    BufferId before = buffer();
    BufferId after = buffer();
    for (int step = 0; step < 4; ++step, std::swap(before, after)) {
        const Traffic moved =
            launch({{before, Access::read, rows(width).halo(1)}, {after, Access::overwrite, rows(width)}});
        for (DeviceId device = 0; step > 0 && device < GetParam(); ++device) {
            EXPECT_EQ(moved.up[device], neighbours(device) * row);
            EXPECT_EQ(moved.down[device], neighbours(device) * row);
        }
    }
}

TEST_P(PlannerOnDevices, AnAllToAllStepReadsEachSliceFromItsOwnerOnce) {
    start(card());
    const BufferId positions = buffer();
    const BufferId forces = buffer();
    for (int step = 0; step < 3; ++step) {
        const Traffic moved = launch({{positions, Access::read, all()}, {forces, Access::overwrite, each()}});
        for (DeviceId device = 0; step > 0 && device < GetParam(); ++device) {
            EXPECT_EQ(moved.up[device], size - own_bytes(device));
            EXPECT_EQ(moved.down[device], GetParam() == 1 ? 0 : own_bytes(device));
        }
        const Traffic integrating =
            launch({{positions, Access::update, each()}, {forces, Access::read, each()}});
        EXPECT_THAT(integrating.up, Each(0U));
        EXPECT_THAT(integrating.down, Each(0U));
    }
}

TEST_P(PlannerOnDevices, AHostEditMovesOnlyTheEditedBytes) {
    start(card());
    const BufferId data = buffer();
    launch({{data, Access::update, each()}});
    planner().host_access(data, ByteRange{8, 20}, Access::update);
    std::vector<Bytes> expected(GetParam());
    expected[0] = 12;
    EXPECT_EQ(traffic().down, expected);
    EXPECT_EQ(launch({{data, Access::update, each()}}).up, expected);
}

TEST_P(PlannerOnDevices, FillsAndCopiesHappenWhereTheDataIs) {
    start(card());
    const BufferId source = buffer();
    const BufferId target = buffer();
    planner().transfers().fill(source, ByteRange{0, size},
                               std::make_shared<std::vector<std::byte>>(4, std::byte{7}));
    EXPECT_THAT(launch({{source, Access::update, each()}}).up, Each(0U));
    planner().transfers().copy({source, ByteRange{0, size}, target, ByteRange{0, size}});
    const Traffic moved = launch({{target, Access::update, each()}});
    EXPECT_THAT(moved.up, Each(0U));
    EXPECT_THAT(moved.down, Each(0U));
}

TEST_P(PlannerOnDevices, ASmallDeviceHoldsOnlyItsWindow) {
    start(card(1, size / GetParam() + 4 * row));
    const Traffic moved = launch({{buffer(), Access::update, each()}});
    for (DeviceId device = 0; device < GetParam(); ++device)
        EXPECT_EQ(moved.allocated[device], own_bytes(device));
}

TEST_P(PlannerOnDevices, KernelsThatReachALittleFurtherOnOppositeSidesShareOneWindow) {
    start(card(1, 3 * size));
    const BufferId data = buffer();
    for (const std::uint64_t before : {0U, 32U}) {
        launch({{data, Access::read, by_chunk([before](const Chunk& chunk) {
                     return Elements{saturating_subtract(chunk.begin[1] * width, before),
                                     chunk.end[1] * width - before};
                 })}});
    }
    EXPECT_EQ(planner().directory(data).windows.size(), GetParam());
}

TEST_P(PlannerOnDevices, InPlaceNothingIsAllocatedOrMoved) {
    start(processor());
    const Traffic moved = launch({{buffer(), Access::read, all()}, {buffer(), Access::update, each()}});
    EXPECT_THAT(moved.up, Each(0U));
    EXPECT_THAT(moved.allocated, Each(0U));
}

INSTANTIATE_TEST_SUITE_P(OneToNine, PlannerOnDevices, testing::Range(1U, 10U));

}  // namespace
}  // namespace chorus::test
