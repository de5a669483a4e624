/// Runs commands on an OpenCL device. Where transfers can overlap with kernels, it has separate upload,
/// compute and download queues, ordered by events. A deferred device gets its queues with its first command.
#pragma once

#include "providers/device.hpp"
#include "providers/opencl/bounce_buffers.hpp"
#include "providers/opencl/command_queue.hpp"
#include "providers/opencl/context.hpp"
#include "providers/opencl/images.hpp"
#include "providers/opencl/program.hpp"

#include <deque>
#include <memory>
#include <vector>

namespace chorus::opencl {

class OpenclDevice final : public Device {
public:
    OpenclDevice(std::shared_ptr<const Context> context, const DeviceTraits& traits, bool traced);

    const std::string& name() const override { return context_->device().info.name; }
    DeviceTraits traits() const override { return traits_; }
    SubmitCapabilities submit_capabilities() const override;
    bool submit(std::span<const Command> commands) override;
    void collect(std::vector<Completion>& completions) override;
    void drain() noexcept override;
    std::optional<Seconds> next_due() const override;
    HostMemory allocate_pinned(Bytes size) override { return context_->allocate_pinned(size); }

private:
    struct Block {
        HostMemory backing;  ///< Null unless Chorus provides the host memory.
        Handle<cl_mem> memory;
        Bytes size = 0;
        std::byte* view_of = nullptr;
        std::uint64_t serial = 0;
    };

    /// A copy of equal rows, from and to a buffer or the host.
    struct RowCopy {
        struct End {
            cl_mem buffer = nullptr;
            std::byte* host = nullptr;
            Bytes offset = 0;
            Bytes pitch = 0;
            Bytes block_size = UINT64_MAX;
        };
        End from;
        End to;
        Bytes size;
        std::uint64_t rows;
    };

    /// What a kernel's arguments refer to, other than whole blocks.
    struct BoundObjects {
        std::vector<Handle<cl_mem>> sub_buffers;
        std::vector<Images::Use> images;
    };

    struct Route {
        CommandQueue* queue;                 ///< Where the command ends.
        CommandQueue* bounces_in = nullptr;  ///< Where a bounced transfer copies between its two buffers.
        std::optional<Ticket> follows{};     ///< The last command in the compute queue that is being left.
        bool has_event = true;
    };

    void create_queues();
    CommandQueue& queue_for(Queue kind) { return queues_[static_cast<std::size_t>(kind)]; }
    CommandQueue& timed_queue() { return traits_.overlaps ? queue_for(Queue::compute) : queues_.front(); }
    void choose_compute_queue(const Command& command, bool is_idle);
    Route route_of(const Command& command, std::optional<Ticket> last_computed);
    void plan_routes(std::span<const Command> commands);
    void carry_out_or_report(const Command& command, const Route& route);
    void carry_out(const Command& command, const Route& route);
    Handle<cl_event> enqueue(cl_command_queue queue, const RowCopy& copy, bool with_event);
    Handle<cl_event> transfer(const Command& command, const RowCopy& whole, const Route& route);
    void wait_for(Ticket ticket, const CommandQueue& own);
    void gather_waits(const Command& command, const CommandQueue& own);
    BoundObjects set_arguments(Kernel& kernel, const command::Run& run, cl_command_queue queue);
    void run(Kernel& kernel, const command::Run& run, cl_command_queue queue, bool with_event,
             CommandQueue::Entry& entry);
    Handle<cl_mem> sub_buffer_for(ByteRange range, const Binding& binding) const;
    Images::Use image_use(const command::Run& run, const Operand& operand) const;
    Block allocate(const command::Allocate& command) const;
    Handle<cl_mem> buffer_over(std::byte* memory, Bytes size) const;
    void watch_queues();
    RowCopy::End end_in(BlockId id, Bytes offset) const {
        return {.buffer = block(id), .offset = offset, .block_size = blocks_[id].size};
    }
    cl_mem block(BlockId id) const { return id == no_block ? nullptr : blocks_[id].memory.get(); }

    std::shared_ptr<const Context> context_;
    DeviceTraits traits_;
    bool traced_;
    std::vector<Block> blocks_;
    std::uint64_t blocks_made_ = 0;
    Images images_{*context_};
    /// By Queue, or just one where nothing overlaps. Where profiling is slow, a last one takes turns with the
    /// compute queue, and has the kernels while none is timed.
    std::deque<CommandQueue> queues_;
    CommandQueue* compute_ = nullptr;  ///< Whose turn it is.
    unsigned untimed_runs_ = 0;
    std::vector<cl_event> waits_;
    std::vector<Route> routes_;  ///< Of the commands that are being submitted.
    BounceBuffers bounce_buffers_{*context_};
    std::vector<Completion> finished_;  ///< Commands that never reach a queue.
    std::string failure_;               ///< One failed command can ruin a context, so none follows it.
};

}  // namespace chorus::opencl
