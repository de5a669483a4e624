#include "sched/forgone_gain.hpp"

#include "support/rig.hpp"

#include <gtest/gtest.h>

namespace chorus::test {
namespace {

std::vector<DeviceTraits> card_beside_an_idle_cpu(double speed_ratio) {
    std::vector devices{card().traits, processor().traits};
    devices[0].nominal_speed = speed_ratio;
    devices[1].nominal_speed = 1;
    devices[1].is_deferred = true;
    return devices;
}

TEST(ForgoneGain, ResidentWorkLosesOnlyTheIdleDevicesShare) {
    ForgoneGain lost;
    lost.add(card_beside_an_idle_cpu(49), 10, 0);
    EXPECT_EQ(lost.by_not_rewriting, 0);
    EXPECT_DOUBLE_EQ(lost.by_idle_devices, 0.2);
}

TEST(ForgoneGain, APipelineWouldHideTheShorterOfKernelsAndTransfers) {
    ForgoneGain lost;
    lost.add(card_beside_an_idle_cpu(49), 3, 2);
    lost.add(card_beside_an_idle_cpu(49), 1, 4);
    EXPECT_DOUBLE_EQ(lost.by_not_rewriting, 3);
}

TEST(ForgoneGain, ADeviceThatWorksInPlaceWouldSaveTheTransfers) {
    ForgoneGain lost;
    lost.add(card_beside_an_idle_cpu(49), 0.01, 2);
    EXPECT_DOUBLE_EQ(lost.by_idle_devices, 2.01 - 0.49);
}

}  // namespace
}  // namespace chorus::test
