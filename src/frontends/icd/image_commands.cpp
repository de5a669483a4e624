#include "frontends/icd/image.hpp"
#include "frontends/icd/pixel.hpp"

namespace chorus::icd {
namespace {

template <Transfer::Kind kind, class Pointer>
void enqueue_pixels(cl_command_queue queue, cl_mem image, cl_bool blocking, const std::size_t* origin,
                    const std::size_t* region, std::size_t row_pitch, std::size_t slice_pitch,
                    Pointer pointer, cl_uint count, const cl_event* waits, cl_event* event) {
    const Enqueue command(queue,
                          kind == Transfer::Kind::read ? CL_COMMAND_READ_IMAGE : CL_COMMAND_WRITE_IMAGE,
                          {count, waits, event});
    const Pixels pixels = pixels_of(image, origin, region);
    const Pitches pitches =
        pitches_from_api(pixels.layout, {row_pitch, slice_pitch}, pixels.extent, CL_INVALID_VALUE);
    submit_host_transfer(command, kind, blocking, pixels.part, pointer, pitches, pixels.extent);
}

void copy_image(cl_command_queue queue, cl_mem source, cl_mem target, const std::size_t* from_origin,
                const std::size_t* to_origin, const std::size_t* region, cl_uint count, const cl_event* waits,
                cl_event* event) {
    const Enqueue command(queue, CL_COMMAND_COPY_IMAGE, {count, waits, event});
    const Pixels from = pixels_of(source, from_origin, region);
    const Pixels to = pixels_of(target, to_origin, region);
    require(from.layout.channel_order == to.layout.channel_order &&
                from.layout.channel_type == to.layout.channel_type,
            CL_IMAGE_FORMAT_MISMATCH);
    submit_copy(command, from.part, to.part, from.extent);
}

/// Where a buffer holds these pixels, packed.
Part packed_in(cl_mem handle, Bytes offset, const Pixels& pixels) {
    auto buffer = Memory::buffer(handle);
    require(buffer != pixels.part.memory->parent, CL_INVALID_MEM_OBJECT);
    PitchedRegion place = buffer->locate(offset, pixels.extent[0] * pixels.extent[1] * pixels.extent[2]);
    place.pitches = resolve_pitches({}, pixels.extent);
    return {std::move(buffer), place};
}

void copy_image_to_buffer(cl_command_queue queue, cl_mem image, cl_mem buffer, const std::size_t* origin,
                          const std::size_t* region, std::size_t offset, cl_uint count, const cl_event* waits,
                          cl_event* event) {
    const Enqueue command(queue, CL_COMMAND_COPY_IMAGE_TO_BUFFER, {count, waits, event});
    const Pixels pixels = pixels_of(image, origin, region);
    submit_copy(command, pixels.part, packed_in(buffer, offset, pixels), pixels.extent);
}

void copy_buffer_to_image(cl_command_queue queue, cl_mem buffer, cl_mem image, std::size_t offset,
                          const std::size_t* origin, const std::size_t* region, cl_uint count,
                          const cl_event* waits, cl_event* event) {
    const Enqueue command(queue, CL_COMMAND_COPY_BUFFER_TO_IMAGE, {count, waits, event});
    const Pixels pixels = pixels_of(image, origin, region);
    submit_copy(command, packed_in(buffer, offset, pixels), pixels.part, pixels.extent);
}

void fill_image(cl_command_queue queue, cl_mem image, const void* colour, const std::size_t* origin,
                const std::size_t* region, cl_uint count, const cl_event* waits, cl_event* event) {
    const Enqueue command(queue, CL_COMMAND_FILL_IMAGE, {count, waits, event});
    const Pixels pixels = pixels_of(image, origin, region);
    require(colour != nullptr, CL_INVALID_VALUE);
    submit_fill(command, pixels.part, pixels.extent, encode_pixel(pixels.layout, colour));
}

}  // namespace

void add_image_commands(cl_icd_dispatch& table) {
    table.clEnqueueReadImage = entry<enqueue_pixels<Transfer::Kind::read, void*>>;
    table.clEnqueueWriteImage = entry<enqueue_pixels<Transfer::Kind::write, const void*>>;
    table.clEnqueueCopyImage = entry<copy_image>;
    table.clEnqueueCopyImageToBuffer = entry<copy_image_to_buffer>;
    table.clEnqueueCopyBufferToImage = entry<copy_buffer_to_image>;
    table.clEnqueueFillImage = entry<fill_image>;
}

}  // namespace chorus::icd
