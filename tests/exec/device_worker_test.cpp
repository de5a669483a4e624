#include "exec/device_worker.hpp"

#include "support/checks.hpp"

namespace chorus::test {
namespace {

/// Like a CPU's driver, but it finishes commands only when it is told to.
class HandDriven final : public Device {
public:
    const std::string& name() const override { return name_; }
    DeviceTraits traits() const override { return {}; }
    SubmitCapabilities submit_capabilities() const override {
        return {.submits_at_once = true, .signals = true};
    }
    std::optional<Seconds> next_due() const override { return std::nullopt; }
    HostMemory allocate_pinned(Bytes /*size*/) override { return nullptr; }

    bool submit(std::span<const Command> commands) override {
        batches.push_back(commands.size());
        running_ += commands.size();
        return false;
    }

    void collect(std::vector<Completion>& completions) override {
        completions.resize(std::exchange(done_, 0));
    }

    void drain() noexcept override {}

    void finish_all() {
        done_ += std::exchange(running_, 0);
        signal()->raise();
    }

    std::vector<std::size_t> batches;

private:
    std::string name_;
    std::size_t running_ = 0;
    std::size_t done_ = 0;
};

class ShortCommands : public testing::Test {
protected:
    void give(int count, Seconds expected = 7 * microsecond, bool urgent = false) {
        for (int index = 0; index < count; ++index) {
            worker.post({.ticket = {}, .action = command::Release{}, .expected = expected, .urgent = urgent});
            worker.kick();
        }
    }

    HandDriven device;
    DeviceWorker worker{0, device, [this](const Delivery&) { worker.kick(); }, false, false};
};

TEST_F(ShortCommands, GatherOnlyWhileTheDeviceIsBusy) {
    give(6);
    EXPECT_THAT(device.batches, ElementsAre(1));
    device.finish_all();
    worker.help(false);
    EXPECT_THAT(device.batches, ElementsAre(1, 5));
    device.finish_all();
    worker.advance();
    give(1);
    EXPECT_THAT(device.batches, ElementsAre(1, 5, 1));
}

TEST_F(ShortCommands, GoWithALongOrAnUrgentOneAndForWhoeverWaits) {
    give(3);
    give(1, millisecond);
    give(1);
    give(1, microsecond, true);
    give(4);
    worker.help(true);
    EXPECT_THAT(device.batches, ElementsAre(1, 3, 2, 4));
}

TEST_F(ShortCommands, DoNotGatherWithoutEnd) {
    give(1000);
    EXPECT_GT(device.batches.size(), 10U);
    EXPECT_LT(device.batches.size(), 30U);
}

}  // namespace
}  // namespace chorus::test
