/// The image and sampler objects of one device.
///
/// Blocks are plain buffers, but a card keeps images in a layout of its own. So each image argument has a
/// shadow: an image object that gets any rows that it lacks from the block before a kernel, and copies the
/// written rows back afterwards. If the block is host memory, the shadow uses that same memory.
#pragma once

#include "providers/command.hpp"
#include "providers/opencl/context.hpp"

#include <functional>
#include <map>

namespace chorus::opencl {

class Images {
public:
    struct Block {
        BlockId id;
        cl_mem memory;
        std::byte* view_of;  ///< Null unless the block is host memory.
        Bytes base_offset;
    };
    /// An image argument of one kernel call.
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
        Handle<cl_mem> backing;  ///< The buffer behind a 1D buffer image.
        Handle<cl_mem> image;
        Handle<cl_mem> lines;  ///< A 2D image on the way, if the driver `cannot_copy_line_arrays`.
        ByteSet fresh;         ///< The buffer's bytes that are up to date in the shadow.

        cl_mem nearest() const { return lines ? lines.get() : image.get(); }
    };
    /// Base offset, origin and layout. A block is reused for other buffers, so its base offset can change.
    using Key = std::tuple<Bytes, Bytes, ImageLayout>;

    Shadow& shadow_for(const Use& use);
    void copy_lines(cl_mem from, cl_mem to, const ImageLayout& layout, cl_command_queue queue,
                    const Sequence& next) const;

    const Context& context_;
    std::map<BlockId, std::map<Key, Shadow>> shadows_;
    std::map<SamplerState, Handle<cl_sampler>> samplers_;
};

}  // namespace chorus::opencl
