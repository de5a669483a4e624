#pragma once

#include "providers/command.hpp"
#include "providers/opencl/context.hpp"

#include <functional>
#include <map>

namespace chorus::opencl {

/// The image and sampler objects of one device.
///
/// Blocks are plain buffers, and a card keeps images in a layout of its own. So each image argument has a
/// shadow: an image object that gets the block's rows before a kernel, unless it has them already, and gives
/// back the rows that were written. Where the block is host memory, the shadow is that same memory.
class Images {
public:
    struct Block {
        BlockId id;
        cl_mem memory;
        std::byte* view_of;  ///< Null unless the block is host memory.
        Bytes base_offset;
    };
    /// An argument of one run.
    struct Use {
        Block block;
        Bytes origin;
        ImageLayout layout;
        Touched touched;
    };
    /// Enqueues one command, given its wait list and where its event goes.
    using Enqueue = std::function<cl_int(cl_uint waits, const cl_event* after, cl_event* event)>;
    using Sequence = std::function<void(const Enqueue&)>;

    explicit Images(const Context& context) : context_(context) {}

    bool empty() const { return shadows_.empty(); }
    cl_sampler sampler(const SamplerState& state);
    cl_mem before_kernel(const Use& use, cl_command_queue queue, const Sequence& next);
    void after_kernel(const Use& use, cl_command_queue queue, const Sequence& next);
    void block_written(BlockId block);
    void block_released(BlockId block) { shadows_.erase(block); }

private:
    struct Shadow {
        Handle<cl_mem> backing;  ///< Of an image that must be made from a buffer.
        Handle<cl_mem> image;
        Handle<cl_mem>
            lines;  ///< NVIDIA copies nothing from a buffer to an array of lines, so it goes by this plane.
        ByteSet fresh;  ///< Bytes of the buffer that it has as the block does.

        cl_mem nearest() const { return lines ? lines.get() : image.get(); }
    };
    /// A spare block goes to other buffers, and so to other base offsets.
    using Key = std::tuple<Bytes, Bytes, ImageLayout>;

    Shadow& shadow_for(const Use& use);
    void copy_lines(cl_mem from, cl_mem to, const ImageLayout& layout, cl_command_queue queue,
                    const Sequence& next) const;

    const Context& context_;
    std::map<BlockId, std::map<Key, Shadow>> shadows_;
    std::map<SamplerState, Handle<cl_sampler>> samplers_;
};

}  // namespace chorus::opencl
