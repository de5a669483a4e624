#include "frontends/icd/host_memory.hpp"
#include "frontends/icd/image.hpp"

namespace chorus::icd {
namespace {

/// Whether the image's host pointer is separate from its packed storage, so that maps must copy.
bool is_mirrored(const Memory& memory) {
    return memory.layout && !memory.parent && memory.host_pointer != nullptr &&
           memory.host_pointer != memory.storage->memory;
}

Event::Work access_on_host(Part part, const Sizes& extent, Access access) {
    return [part = std::move(part), extent, access](std::unique_ptr<Observer> observer) {
        the_engine().access(part.place.buffer, part.place.bytes(extent), access, std::move(observer));
    };
}

void* submit_map(const Enqueue& command, cl_bool blocking, cl_map_flags flags, const Part& part,
                 const Sizes& extent, std::byte* address) {
    constexpr cl_map_flags both = CL_MAP_READ | CL_MAP_WRITE;
    Memory& memory = *part.memory;
    command.check_context(*memory.context);
    require((flags & ~both) == 0 || flags == CL_MAP_WRITE_INVALIDATE_REGION, CL_INVALID_VALUE);
    const bool writes = flags != CL_MAP_READ;
    memory.check_host_access((flags & CL_MAP_READ) != 0, writes && flags != 0);

    if (is_mirrored(memory)) {
        command.submit(host_transfer(Transfer::Kind::read, part, address, memory.host_pitches, extent),
                       blocking != CL_FALSE);
    } else {
        const Access if_written =
            flags == CL_MAP_WRITE_INVALIDATE_REGION ? Access::overwrite : Access::update;
        note_exposed(memory);
        command.submit(access_on_host(part, extent, writes ? if_written : Access::read),
                       blocking != CL_FALSE);
    }
    memory.add_mapping({address, part.place, extent, writes});
    return address;
}

void* map_buffer(cl_command_queue queue, cl_mem handle, cl_bool blocking, cl_map_flags flags,
                 std::size_t offset, std::size_t size, cl_uint count, const cl_event* waits,
                 cl_event* event) {
    const Enqueue command(queue, CL_COMMAND_MAP_BUFFER, {count, waits, event});
    const auto buffer = Memory::buffer(handle);
    require(size > 0, CL_INVALID_VALUE);
    const PitchedRegion place = buffer->locate(offset, size);
    return submit_map(command, blocking, flags, {buffer, place}, {size, 1, 1},
                      buffer->storage->memory + place.offset);
}

void* map_image(cl_command_queue queue, cl_mem handle, cl_bool blocking, cl_map_flags flags,
                const std::size_t* origin, const std::size_t* region, std::size_t* row_pitch,
                std::size_t* slice_pitch, cl_uint count, const cl_event* waits, cl_event* event) {
    const Enqueue command(queue, CL_COMMAND_MAP_IMAGE, {count, waits, event});
    const Pixels pixels = pixels_of(handle, origin, region);
    const Memory& image = *pixels.part.memory;
    const Pitches pitches = is_mirrored(image) ? image.host_pitches : pixels.part.place.pitches;
    const Pitches reported = pitches_to_api(pixels.layout, pitches);
    require(row_pitch != nullptr && (slice_pitch != nullptr || reported.slice == 0), CL_INVALID_VALUE);
    *row_pitch = reported.row;
    if (slice_pitch != nullptr) *slice_pitch = reported.slice;
    std::byte* const first = is_mirrored(image) ? image.host_pointer : image.storage->memory + image.origin;
    return submit_map(command, blocking, flags, pixels.part, pixels.extent,
                      first + offset_of(pixels.position, pitches));
}

/// Marks the bytes as written again: a kernel with too wide a footprint may have fetched them since the map.
void unmap(cl_command_queue queue, cl_mem handle, void* address, cl_uint count, const cl_event* waits,
           cl_event* event) {
    const Enqueue command(queue, CL_COMMAND_UNMAP_MEM_OBJECT, {count, waits, event});
    const auto memory = Memory::shared(handle);
    command.check_context(*memory->context);
    const Memory::Mapping mapping = memory->take_mapping(address);
    if (!mapping.writes) return command.submit(nullptr);
    const Part part{memory, mapping.region};
    command.submit(is_mirrored(*memory) ? host_transfer(Transfer::Kind::write, part, address,
                                                        memory->host_pitches, mapping.extent)
                                        : access_on_host(part, mapping.extent, Access::update));
}

}  // namespace

void add_map_functions(cl_icd_dispatch& table) {
    table.clEnqueueMapBuffer = entry<map_buffer>;
    table.clEnqueueMapImage = entry<map_image>;
    table.clEnqueueUnmapMemObject = entry<unmap>;
}

}  // namespace chorus::icd
