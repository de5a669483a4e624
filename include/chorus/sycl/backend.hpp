/// Chorus's device interface, on SYCL queues and unified shared memory.
#pragma once

#include <chorus/backend.hpp>

#include <sycl/sycl.hpp>

#include <algorithm>

namespace chorus::detail {

class SyclBackend final : public Backend {
public:
    static std::vector<std::shared_ptr<Backend>> of(const std::vector<sycl::queue>& given) {
        std::vector<std::shared_ptr<Backend>> backends;
        backends.reserve(given.size());
        for (const sycl::queue& queue : given) backends.push_back(std::make_shared<SyclBackend>(queue));
        return backends;
    }

    explicit SyclBackend(const sycl::queue& given)
        : device_(given.get_device()), context_(given.get_context()) {
        if (!device_.has(sycl::aspect::usm_device_allocations))
            throw Error(device_.get_info<sycl::info::device::name>() + " has no unified shared memory");
        const sycl::async_handler rethrow = [](const sycl::exception_list& errors) {
            if (errors.size() > 0) std::rethrow_exception(*errors.begin());
        };
        using namespace sycl::property::queue;
        const sycl::property_list properties = has_clock_
                                                   ? sycl::property_list{in_order(), enable_profiling()}
                                                   : sycl::property_list{in_order()};
        while (queues_.size() < queues) queues_.emplace_back(context_, device_, rethrow, properties);
    }

    Facts facts() const override {
        namespace about = sycl::info::device;
        DeviceInfo info;
        info.name = device_.get_info<about::name>();
        info.type = device_.is_cpu() ? "cpu" : device_.is_gpu() ? "gpu" : "accelerator";
        info.vendor = device_.get_info<about::vendor>();
        info.platform = device_.get_platform().get_info<sycl::info::platform::name>();
        info.driver = device_.get_info<about::driver_version>();
        info.compute_units = device_.get_info<about::max_compute_units>();
        info.memory = device_.get_info<about::global_mem_size>();
        info.largest_allocation = device_.get_info<about::max_mem_alloc_size>();
        info.local_memory = device_.get_info<about::local_mem_size>();
        info.largest_group = device_.get_info<about::max_work_group_size>();
        info.fp64 = device_.has(sycl::aspect::fp64);
        info.in_place = device_.is_cpu() && device_.has(sycl::aspect::usm_system_allocations);
        const auto sizes = device_.get_info<about::max_work_item_sizes<3>>();
        const unsigned lanes = device_.is_cpu() ? device_.get_info<about::native_vector_width_float>() : 32;
        return {info,
                {sizes[2], sizes[1], sizes[0]},
                std::max(lanes, 1U) * std::max(device_.get_info<about::max_clock_frequency>(), 500U) / 1e3};
    }

    std::shared_ptr<std::byte> allocate(std::size_t size, bool pinned) override {
        constexpr std::size_t alignment = 128;
        if (pinned && !device_.has(sycl::aspect::usm_host_allocations)) return nullptr;
        void* const memory = sycl::aligned_alloc(alignment, size, device_, context_,
                                                 pinned ? sycl::usm::alloc::host : sycl::usm::alloc::device);
        if (memory == nullptr) return nullptr;
        return {static_cast<std::byte*>(memory),
                [context = context_](std::byte* start) { sycl::free(start, context); }};
    }

    Started copy(const Order& order, std::byte* to, const std::byte* from, std::size_t size) override {
        return submit(order, [&](sycl::handler& handler) { handler.memcpy(to, from, size); });
    }

    Started fill(const Order& order, std::byte* to, std::size_t size,
                 std::span<const std::byte> pattern) override {
        std::array<std::byte, 128> bytes{};
        std::ranges::copy(pattern, bytes.begin());
        return submit(order, [&, length = pattern.size()](sycl::handler& handler) {
            if (length == 1) return handler.memset(to, std::to_integer<int>(bytes[0]), size);
            handler.parallel_for(sycl::range<1>(size / length), [=](sycl::id<1> index) {
                for (std::size_t at = 0; at < length; ++at) to[index[0] * length + at] = bytes[at];
            });
        });
    }

    /// Gives the most work-items that a group may have. Throws if the device cannot run the kernel.
    template <class Body>
    std::uint64_t build() const {
#ifdef __ACPP__  // it has no kernel bundles
        return UINT64_MAX;
#else
        const sycl::kernel_id id = sycl::get_kernel_id<Body>();
        if (!sycl::is_compatible({id}, device_))
            throw Error("it lacks what the kernel uses, such as double precision or its size of sub-group");
        return sycl::get_kernel_bundle<sycl::bundle_state::executable>(context_, {device_}, {id})
            .get_kernel(id)
            .template get_info<sycl::info::kernel_device_specific::work_group_size>(device_);
#endif
    }

    template <class Command>
    Started submit(const Order& order, const Command& command) {
        const sycl::event event = queues_[order.queue].submit([&](sycl::handler& handler) {
            for (const Started& earlier : order.after)
                handler.depends_on(static_cast<Event&>(*earlier).event);
            command(handler);
        });
        return std::make_shared<Event>(event, has_clock_);
    }

private:
    struct Event final : Pending {
        Event(sycl::event started, bool is_profiled) : event(std::move(started)), has_stamps(is_profiled) {}

        bool is_done() override {
            return event.get_info<sycl::info::event::command_execution_status>() ==
                   sycl::info::event_command_status::complete;
        }
        void wait() override { event.wait_and_throw(); }
        std::optional<std::array<std::uint64_t, 2>> stamps() override {
            using namespace sycl::info::event_profiling;
            if (!has_stamps) return std::nullopt;
            return std::array<std::uint64_t, 2>{event.get_profiling_info<command_start>(),
                                                event.get_profiling_info<command_end>()};
        }

        sycl::event event;
        bool has_stamps;
    };

    sycl::device device_;
    sycl::context context_;
    bool has_clock_ = device_.has(sycl::aspect::queue_profiling);
    std::vector<sycl::queue> queues_;
};

}  // namespace chorus::detail
