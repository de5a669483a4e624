#include "providers/opencl/images.hpp"

#include "core/tuning.hpp"

namespace chorus::opencl {
namespace {

using ImageKind = ImageLayout::Kind;

cl_image_desc describe_image(const ImageLayout& layout) {
    cl_image_desc description{};
    description.image_type = object_type(layout.kind);
    description.image_width = layout.size[0];
    if (layout.kind >= ImageKind::plane) description.image_height = layout.size[1];
    if (layout.kind == ImageKind::volume) description.image_depth = layout.size[2];
    if (layout.kind == ImageKind::line_array) description.image_array_size = layout.size[1];
    if (layout.kind == ImageKind::plane_array) description.image_array_size = layout.size[2];
    return description;
}

/// Calls `copy(offset in the block, first pixel, region)` for each run of whole rows.
template <class Copy>
void for_each_run_of_rows(const Images::Use& use, const ByteSet& bytes, Copy copy) {
    const ImageLayout& layout = use.layout;
    for (const ByteRange range : (bytes & ByteRange{use.origin, use.origin + layout.bytes()})) {
        Sizes first{};
        Sizes region = layout.size;
        if (layout.kind == ImageKind::plane) {
            first[1] = (range.begin - use.origin) / layout.row_size();
            region[1] = range.size() / layout.row_size();
        }
        copy(range.begin - use.block.base_offset, first, region);
    }
}

}  // namespace

cl_sampler Images::sampler(const SamplerState& state) {
    Handle<cl_sampler>& sampler = samplers_[state];
    const Api& api = context_.api();
    if (!sampler)
        sampler = create("creating a sampler", api.clReleaseSampler, api.clCreateSampler, context_.handle(),
                         state.normalized, state.addressing, state.filter);
    return sampler.get();
}

Images::Shadow& Images::shadow_for(const Use& use) {
    const Key key{use.block.base_offset, use.origin, use.layout};
    std::map<Key, Shadow>& of_block = shadows_[use.block.id];
    if (const auto found = of_block.find(key); found != of_block.end()) return found->second;

    const Api& api = context_.api();
    std::byte* host =
        use.block.view_of == nullptr ? nullptr : use.block.view_of - use.block.base_offset + use.origin;
    const cl_image_format format{use.layout.channel_order, use.layout.channel_type};
    cl_image_desc description = describe_image(use.layout);
    Shadow shadow;
    if (use.layout.kind == ImageKind::line_buffer) {
        shadow.backing =
            context_.create_buffer(use.layout.bytes(), host != nullptr ? CL_MEM_USE_HOST_PTR : 0, host);
        description.buffer = shadow.backing.get();
        host = nullptr;
    }
    const cl_mem_flags flags = CL_MEM_READ_WRITE | (host != nullptr ? CL_MEM_USE_HOST_PTR : 0);
    shadow.image = create("creating an image", api.clReleaseMemObject, api.clCreateImage, context_.handle(),
                          flags, &format, &description, static_cast<void*>(host));
    if (use.layout.kind == ImageKind::line_array && host == nullptr &&
        context_.device().listed->quirks.cannot_copy_line_arrays) {
        description.image_type = CL_MEM_OBJECT_IMAGE2D;
        description.image_height = std::exchange(description.image_array_size, 0);
        shadow.lines = create("creating an image", api.clReleaseMemObject, api.clCreateImage,
                              context_.handle(), flags, &format, &description, nullptr);
    }
    return of_block.emplace(key, std::move(shadow)).first->second;
}

void Images::copy_lines(cl_mem from, cl_mem to, const ImageLayout& layout, cl_command_queue queue,
                        const Sequence& next) const {
    const Sizes region{layout.size[0], 1, 1};
    for (Sizes at{}; at[1] < layout.size[1]; ++at[1])
        next([&](auto... order) {
            return context_.api().clEnqueueCopyImage(queue, from, to, at.data(), at.data(), region.data(),
                                                     order...);
        });
}

cl_mem Images::before_kernel(const Use& use, cl_command_queue queue, const Sequence& next) {
    Shadow& shadow = shadow_for(use);
    if (use.block.view_of != nullptr) return shadow.image.get();
    for_each_run_of_rows(
        use, use.touched.needed - shadow.fresh, [&](Bytes offset, Sizes first, Sizes region) {
            next([&](auto... order) {
                if (shadow.backing)
                    return context_.api().clEnqueueCopyBuffer(queue, use.block.memory, shadow.backing.get(),
                                                              offset, 0, use.layout.bytes(), order...);
                return context_.api().clEnqueueCopyBufferToImage(
                    queue, use.block.memory, shadow.nearest(), offset, first.data(), region.data(), order...);
            });
            if (shadow.lines) copy_lines(shadow.lines.get(), shadow.image.get(), use.layout, queue, next);
        });
    shadow.fresh.add(use.touched.needed);
    return shadow.image.get();
}

void Images::after_kernel(const Use& use, cl_command_queue queue, const Sequence& next) {
    if (use.block.view_of != nullptr || use.touched.written.empty()) return;
    Shadow& shadow = shadow_for(use);
    if (shadow.lines) copy_lines(shadow.image.get(), shadow.lines.get(), use.layout, queue, next);
    for_each_run_of_rows(use, use.touched.written, [&](Bytes offset, Sizes first, Sizes region) {
        if (offset != 0 && !shadow.backing && context_.device().listed->quirks.misreads_image_offsets) {
            const Bytes size = region[0] * region[1] * region[2] * use.layout.pixel_size;
            const Handle<cl_mem> rows = context_.create_buffer(size);
            next([&](auto... order) {
                return context_.api().clEnqueueCopyImageToBuffer(queue, shadow.nearest(), rows.get(),
                                                                 first.data(), region.data(), 0, order...);
            });
            return next([&](auto... order) {
                return context_.api().clEnqueueCopyBuffer(queue, rows.get(), use.block.memory, 0, offset,
                                                          size, order...);
            });
        }
        next([&](auto... order) {
            if (shadow.backing)
                return context_.api().clEnqueueCopyBuffer(queue, shadow.backing.get(), use.block.memory, 0,
                                                          offset, use.layout.bytes(), order...);
            return context_.api().clEnqueueCopyImageToBuffer(queue, shadow.nearest(), use.block.memory,
                                                             first.data(), region.data(), offset, order...);
        });
    });
    for (auto& entry : shadows_[use.block.id]) {
        if (&entry.second != &shadow) entry.second.fresh = {};
    }
}

void Images::block_written(BlockId block) {
    const auto found = shadows_.find(block);
    if (found == shadows_.end()) return;
    if (found->second.size() > tuning::most_images_per_block) found->second.clear();
    for (auto& entry : found->second) entry.second.fresh = {};
}

}  // namespace chorus::opencl
