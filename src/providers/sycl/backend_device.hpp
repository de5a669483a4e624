/// Runs commands on a SYCL queue, through the `Backend` that <chorus/sycl.hpp> compiles into
/// the user's program.
#pragma once

#include "providers/device.hpp"

#include <chorus/backend.hpp>

#include <deque>
#include <mutex>

namespace chorus {

struct BackendDeviceKernel : DeviceKernel {
    decltype(detail::BackendKernel::start) start = nullptr;
};

class BackendDevice final : public Device {
public:
    BackendDevice(std::shared_ptr<detail::Backend> backend, const DeviceInfo& info,
                  const DeviceTraits& traits, bool traced)
        : backend_(std::move(backend)),
          name_(info.name),
          is_cpu_(info.type == "cpu"),
          traced_(traced),
          traits_(traits) {}

    const std::string& name() const override { return name_; }
    DeviceTraits traits() const override { return traits_; }
    SubmitCapabilities submit_capabilities() const override;

    bool submit(std::span<const Command> commands) override;
    void collect(std::vector<Completion>& completions) override;
    void drain() noexcept override;
    std::optional<Seconds> next_due() const override;
    bool work_on_oldest(Seconds least) override;
    HostMemory allocate_pinned(Bytes size) override;

private:
    using Order = detail::Backend::Order;
    using Started = detail::Backend::Started;

    struct Entry {
        Ticket ticket;
        Started started;
        Seconds expected;
        bool timed;
        bool is_one_call;  ///< If false, the stamps cover only the last call.
        Seconds submitted = steady_now();
    };

    struct InFlight {
        std::deque<Entry> entries;
        Seconds busy_since = 0;
    };

    void carry_out(const Command& command);
    Started copy(const Order& order, std::byte* to, const std::byte* from, Bytes size,
                 const command::Rows& rows) const;
    Started run(const Order& order, const command::Run& run) const;
    Completion finish(const Entry& entry, InFlight& queue) const;
    std::byte* at(BlockId block, Bytes offset = 0) const { return blocks_[block].get() + offset; }

    const std::shared_ptr<detail::Backend> backend_;
    const std::string name_;
    const bool is_cpu_;
    const bool traced_;
    DeviceTraits traits_;
    std::vector<HostMemory> blocks_;
    std::array<InFlight, queue_count> queues_;
    std::vector<Completion> finished_;

    std::mutex oldest_mutex_;
    std::optional<Entry> oldest_;  ///< The compute queue's first few entries, for `work_on_oldest`.
    std::string failure_;          ///< Under `oldest_mutex_`, since a wait may throw only once.
};

}  // namespace chorus
