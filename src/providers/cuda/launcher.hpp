/// Launches kernels on one device: it packs their arguments, and keeps their images and
/// print buffers.
#pragma once

#include <absl/functional/function_ref.h>
#include <cstring>
#include "providers/cuda/image.hpp"
#include "providers/cuda/opencl_detour.hpp"
#include "providers/cuda/print_buffer.hpp"
#include "providers/cuda/program.hpp"
#include "providers/cuda/stream.hpp"

namespace chorus::cuda {

/// Gets what a launch has printed.
using Printer = std::function<void(const std::string&)>;
void print_to_standard_output(const std::string& text);

class Launcher {
public:
    Launcher(const Card& card, Context::Pointer context, Stream& compute, Printer printer)
        : card_(card), context_(std::move(context)), compute_(compute), printer_(std::move(printer)) {}

    struct Call {
        const command::Run& run;
        std::span<const Address> blocks;  ///< By slot.
        absl::FunctionRef<Bytes(BlockId)> size_of;
        Stream& stream;
        StreamEntry& entry;  ///< It must be pushed next.
        bool may_use_graphs;
    };

    /// Images' shadows and print buffers rely on the order of the compute stream.
    static bool may_use_any_stream(const command::Run& run);

    /// The context must be current.
    void launch(const Call& call);

    /// Call after each command of the device.
    void note(const Command& command) { shadows_.note(command); }

private:
    /// The output of one launch. It is printed when that is collected, or sooner if its buffer is needed.
    struct Output {
        PrintBuffer buffer;
        std::uint64_t launch = 0;  ///< Counts the printing launches. 0 once it has been printed.
        Stream::Position position = 0;
    };

    struct Shadowed {
        ImageUse use;
        std::shared_ptr<Image> image;
    };

    void launch(Kernel& kernel, const Call& call);
    /// Returns the dynamic shared memory that a group needs.
    Bytes pack_arguments(const Kernel& kernel, const KernelInterface& interface, const Call& call);
    Shadowed find_shadow(const Kernel& kernel, std::size_t index, const Call& call);
    void pack_image(const KernelInterface::Parameter& parameter, const Shadowed& shadowed, const Call& call);
    Address take_print_buffer(StreamEntry& entry);
    void print(Output& output);

    template <class Value>
    void pack(Bytes offset, const Value& value) {
        std::memcpy(&next_.arguments[offset], &value, sizeof value);
    }

    const Card& card_;
    const Context::Pointer context_;
    Stream& compute_;
    const Printer printer_;
    KernelCall next_;
    ImageShadows<std::shared_ptr<Image>> shadows_;
    std::deque<Output> outputs_;
    std::uint64_t printing_launches_ = 0;
    std::optional<OpenclDetour> detour_;
};

}  // namespace chorus::cuda
