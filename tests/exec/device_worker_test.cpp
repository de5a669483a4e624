#include "exec/device_worker.hpp"

#include "core/tuning.hpp"
#include "support/checks.hpp"

namespace chorus::test {
namespace {

/// It finishes commands only when it is told to.
class HandDriven final : public Device {
public:
    explicit HandDriven(SubmitCapabilities capabilities) : capabilities_(std::move(capabilities)) {}

    const std::string& name() const override { return name_; }
    DeviceTraits traits() const override { return {}; }
    SubmitCapabilities submit_capabilities() const override { return capabilities_; }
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
    SubmitCapabilities capabilities_;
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

    HandDriven device{{.submits_at_once = true, .signals = true}};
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

/// The worker has no thread, so whatever is submitted before `advance` was submitted by the caller.
class SoleCard : public testing::Test {
protected:
    void give(const Command::Action& action) {
        worker.post({.ticket = {}, .action = action});
        worker.kick();
    }

    const command::Run call{nullptr, {}, nullptr, {}, {}};
    HandDriven device{{.submits_promptly = true}};
    DeviceWorker worker{0, device, [](const Delivery&) {}, false, true, true};
};

TEST_F(SoleCard, GetsTheStartOfABurstFromTheCallerAndTheRestFromTheWorker) {
    for (std::size_t index = 0; index < tuning::most_calls_by_caller + 3; ++index) give(call);
    EXPECT_EQ(device.batches, std::vector<std::size_t>(tuning::most_calls_by_caller, 1));
    worker.advance();
    EXPECT_EQ(device.batches.back(), 3U);
}

TEST_F(SoleCard, GetsALongReplayFromTheWorkerOnceItIsBusy) {
    std::vector<command::Run> replay(tuning::most_calls_by_caller, call);
    for (std::size_t index = 1; index < replay.size(); ++index) replay[index].next = &replay[index - 1];
    give(call);
    give(replay[1]);
    EXPECT_THAT(device.batches, ElementsAre(1, 1));
    give(replay.back());
    give(call);
    EXPECT_THAT(device.batches, ElementsAre(1, 1));
    worker.advance();
    EXPECT_THAT(device.batches, ElementsAre(1, 1, 2));
}

}  // namespace
}  // namespace chorus::test
