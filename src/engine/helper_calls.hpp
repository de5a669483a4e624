/// Plans calls of Chorus's own kernels as steps of a task. Each is a launch of one slice, so the planner
/// orders it and brings its bytes as for any other.
#pragma once

#include "engine/engine_state.hpp"
#include "engine/task.hpp"

#include <atomic>
#include <list>

namespace chorus {

/// The kernels of runtime/helpers.cl, in its order.
enum class Helper : std::uint8_t { find_changes, apply_changes, combine, move_ghosts };
inline constexpr std::array<std::string_view, 4> helper_names{"find_changes", "apply_changes", "combine",
                                                              "move_ghosts"};

/// The kernels of one of Chorus's own programs, which may still be being built. Thread-safe.
class HelperKernels {
public:
    static constexpr std::uint64_t group_items = 64;
    using Kernels =
        std::vector<std::vector<std::shared_ptr<DeviceKernel>>>;  ///< By device, or none; then in order.

    /// Call once.
    void publish(Kernels kernels) {
        kernels_ = std::move(kernels);
        is_ready_ = true;
    }

    bool is_ready() const { return is_ready_; }
    bool run_on(DeviceId device) const {
        return is_ready_ && device < kernels_.size() && !kernels_[device].empty();
    }
    const std::shared_ptr<DeviceKernel>& on(DeviceId device, std::size_t kernel) const {
        return kernels_[device][kernel];
    }

private:
    Kernels kernels_;
    std::atomic<bool> is_ready_ = false;
};

/// A buffer that lasts until the task is planned. Throws if the host has no memory for it.
BufferId add_temporary(EngineState& state, Task& task, Bytes size, const Pattern& fill = nullptr);
/// The same for a buffer of which the host will touch little. It gets small pages, since clearing a huge one
/// takes longer than many a launch.
BufferId add_device_temporary(EngineState& state, Task& task, Bytes size);

class HelperCalls {
public:
    struct Argument {
        BufferId buffer;
        Access access;
        ByteSet bytes;
    };

    struct Call {
        Helper helper;
        DeviceId device;
        SmallVector<Argument, 3> buffers;
        SmallVector<std::uint64_t, 6> numbers;
        std::uint64_t elements;
        bool is_replica = false;  ///< As in `step::Run`.
    };

    /// `kernels` may be null, and must outlive this.
    HelperCalls(EngineState& state, const HelperKernels* kernels) : state_(state), kernels_(kernels) {}

    bool run_on(DeviceId device) const {
        return kernels_ != nullptr && kernels_->run_on(device) && !state_.executor().has_failed(device);
    }

    /// The device must be able to hold the hulls of all the buffers' bytes at once.
    void plan(Call call);

private:
    class Planned final : public LaunchDetails {
    public:
        Planned(const EngineState& state, Call call, DeviceKernel* kernel);

        Command command(const Step& step, const step::Run& run) const override;
        std::span<const BufferId> buffers(DeviceId /*device*/) const override { return buffers_; }
        const LaunchFootprint& footprint() const override { return footprint_; }
        void describe(const step::Run& run, trace::Recorder& recorder, trace::Record& record) const override;
        bool is_helper() const override { return true; }

    private:
        Helper helper_;
        DeviceKernel* kernel_;
        SmallVector<BufferId> buffers_;
        Operands operands_;
        LaunchFootprint footprint_;
    };

    EngineState& state_;
    const HelperKernels* kernels_;
    std::list<Planned> planned_;  ///< Steps point to these.
};

}  // namespace chorus
