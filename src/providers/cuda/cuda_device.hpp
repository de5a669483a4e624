/// Runs commands on a card, or on a part of one, through CUDA. Like an OpenCL device it has an upload, a
/// compute and a download stream. Unlike OpenCL's, CUDA's events cross devices, so all CUDA devices can be
/// joined. A deferred device gets its streams with its first command.
#pragma once

#include "providers/cuda/block.hpp"
#include "providers/cuda/launcher.hpp"
#include "providers/cuda/relay.hpp"
#include "providers/device.hpp"

namespace chorus::cuda {

class CudaDevice final : public Device {
public:
    struct Settings {
        std::string name;
        DeviceTraits traits{};
        std::vector<Core> feeder_cores{};
        std::size_t part = 0;
        bool traced = false;
        Printer printer = print_to_standard_output;
    };

    CudaDevice(std::shared_ptr<const Card> card, Settings settings);

    const std::string& name() const override { return settings_.name; }
    DeviceTraits traits() const override { return settings_.traits; }
    SubmitCapabilities submit_capabilities() const override;
    double peer_rate(const Device& source) const override;
    bool can_relay(const Device& source) const override;
    bool join(Device& other) override;
    bool submit(std::span<const Command> commands) override;
    void collect(std::vector<Completion>& completions) override;
    void drain() noexcept override;
    std::optional<Seconds> next_due() const override;
    HostMemory allocate_pinned(Bytes size) override { return card_->allocate_pinned(size); }
    std::shared_ptr<void> pin_in_place(std::byte* start, Bytes size) override;

private:
    /// Where a submitted command is. It has no stream if it took effect at once, or if it failed.
    struct Submitted {
        Ticket ticket{};
        Stream* stream = nullptr;
        Stream::Position position = 0;
        const CudaDevice* failed_on = nullptr;
    };

    // These work on all joined devices.
    std::size_t count_relayed_together(std::span<const Command> commands) const;
    std::byte* download_for_relay(CudaDevice& device, std::span<const Command> commands);
    void submit(CudaDevice& device, const Command& command, const std::byte* relayed);
    void enqueue(CudaDevice& device, const Command& command, const std::byte* relayed);
    bool wait_for_predecessors(const Command& command, Stream& stream);
    const CudaDevice* failed_predecessor(const Command& command) const;
    void note_failure(CudaDevice& device, const std::string& error);

    // These work on this device alone.
    void open();
    Stream& stream_of(Queue queue) {
        return streams_[streams_.size() > 1 ? static_cast<std::size_t>(queue) : 0];
    }
    Stream& compute() { return stream_of(Queue::compute); }
    Stream& least_busy_kernel_stream();
    Stream& stream_for(const Command& command);
    void carry_out(const Command& command, const std::byte* relayed, Stream& stream, StreamEntry& entry);
    void carry_out_at_once(const Command& command);
    Address address(BlockId block) const { return block == no_block ? 0 : blocks_[block]->address(); }

    /// One end of a copy. The host's memory has no block.
    struct End {
        const Block* block;
        Address offset;
    };
    End in_block(BlockId block, Bytes offset) const { return {blocks_[block].get(), offset}; }
    static void copy(StreamHandle stream, End from, End to, Bytes size, const command::Rows& rows);

    const std::shared_ptr<const Card> card_;
    const Settings settings_;
    Context::Pointer context_;
    EventClock clock_;
    std::vector<std::unique_ptr<Block>> blocks_;
    /// By Queue and then more for kernels, or just one where nothing overlaps.
    std::deque<Stream> streams_;

    Relay relay_;
    std::optional<Launcher> launcher_;
    bool is_joined_ = false;
    std::string failure_;  ///< A failed command can ruin a context, so none follows it.

    std::vector<CudaDevice*> joined_{this};
    std::vector<Submitted> submitted_;  ///< By ticket slot.
    std::vector<Completion> finished_;  ///< Commands that never reach a stream, or that were abandoned there.
};

}  // namespace chorus::cuda
