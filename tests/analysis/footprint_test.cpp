#include "analysis/launch_footprint.hpp"
#include "support/checks.hpp"
#include "support/properties.hpp"
#include "support/rig.hpp"

namespace chorus::test {
namespace {

TEST(Shape, GridsOfAnyCutCoverEachItemOnceInItsOwnGroup) {
    EXPECT_TRUE(rc::check([] {
        const Shape shape = any_shape();
        const std::uint64_t cut = any_of(0, shape.slices());
        std::vector<int> visits(shape.items());
        for (const SliceRange range : {SliceRange{0, cut}, SliceRange{cut, shape.slices()}}) {
            shape.for_each_grid(range, [&](const Grid& grid) {
                const ChunkHeader header = shape.header(grid);
                for (std::uint64_t item = 0; item < grid.size[0] * grid.size[1] * grid.size[2]; ++item) {
                    const Sizes inside{item % grid.size[0], item / grid.size[0] % grid.size[1],
                                       item / grid.size[0] / grid.size[1]};
                    Sizes id{};
                    for (unsigned d = 0; d < 3; ++d) {
                        id[d] = header.first_id[d] + inside[d];
                        RC_ASSERT(header.first_group[d] + inside[d] / grid.local[d] ==
                                  id[d] / shape.local[d]);
                        RC_ASSERT(inside[d] % grid.local[d] == id[d] % shape.local[d]);
                    }
                    ++visits.at((id[2] * shape.global[1] + id[1]) * shape.global[0] + id[0]);
                }
            });
        }
        RC_ASSERT(visits == std::vector(shape.items(), 1));
    }));
}

ByteRange bytes_of(const Footprint& footprint, const Shape& shape, SliceRange slices,
                   Bytes buffer = 100'000) {
    return Extent(footprint, shape, 4, buffer).hull(slices);
}

TEST(Extent, EachDeclarationGivesItsBytes) {
    const Shape line = line_of(1000, 100);
    EXPECT_EQ(bytes_of(each(), line, {2, 4}), (ByteRange{800, 1600}));
    EXPECT_EQ(bytes_of(each(3).halo(1), line, {2, 4}), (ByteRange{2388, 4812}));
    EXPECT_EQ(bytes_of(tile(2), line, {2, 4}), (ByteRange{16, 32}));
    EXPECT_EQ(bytes_of(fixed(5, 10), line, {2, 4}), (ByteRange{20, 60}));
    EXPECT_EQ(bytes_of(all(), line, {2, 4}), (ByteRange{0, 100'000}));
    EXPECT_EQ(bytes_of(rows(10).halo(1), plane_of(8, 20), {1, 2}), (ByteRange{40, 200}));
    EXPECT_EQ(bytes_of(by_chunk([](const Chunk& c) {
                           return Elements{1000 - c.end[0], 1000 - c.begin[0]};
                       }),
                       line, {0, 2}),
              (ByteRange{3200, 4000}));
}

TEST(Extent, WhatReachesPastTheBufferIsCutOffAndNeverWraps) {
    const Shape line = line_of(1000, 100);
    EXPECT_EQ(bytes_of(each().halo(UINT64_MAX), line, {3, 4}, 4000), (ByteRange{0, 4000}));
    EXPECT_EQ(bytes_of(each(UINT64_MAX / 3), line, {0, 1}, 4000), (ByteRange{0, 4000}));
    EXPECT_TRUE(bytes_of(each(UINT64_MAX / 3), line, {1, 2}, 4000).empty());
    EXPECT_TRUE(bytes_of(each(), line, {9, 10}, 100).empty());
}

TEST(LaunchFootprint, OnlyWritesThatCanMeetForbidSplitting) {
    const Shape shape = line_of(1000, 100);
    const auto use = [&](Slot slot, Access access, const Footprint& footprint) {
        return Use{slot, access, Extent(footprint, shape, 4, 4000)};
    };
    const auto splits = [&](std::vector<Use> uses) {
        return !LaunchFootprint{shape, std::move(uses)}.overlapping_write();
    };
    EXPECT_TRUE(splits({use(0, Access::read, all()), use(1, Access::update, each())}));
    EXPECT_TRUE(splits({use(0, Access::update, each()), use(0, Access::overwrite, each())}));
    EXPECT_TRUE(splits({use(0, Access::accumulate, all())}));
    EXPECT_FALSE(splits({use(0, Access::update, each().halo(1))}));
    EXPECT_FALSE(splits({use(0, Access::overwrite, fixed(0, 1))}));
    EXPECT_FALSE(splits({use(0, Access::update, each()), use(0, Access::update, each(2))}));
    EXPECT_FALSE(splits({use(0, Access::accumulate, all()), use(0, Access::read, each())}));
}

}  // namespace
}  // namespace chorus::test
