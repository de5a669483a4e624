#include "baselines/plain_opencl.hpp"

#include "base/files.hpp"
#include "support/example.hpp"

namespace chorus::bench {

cl::Program Seat::build(const std::string& source) const {
    // PoCL can abort when two devices run one build at once.
    const std::string options = fmt::format("-DSEAT={}", number);
    cl::Program program(context, source);
    program.build(options.c_str());
    return program;
}

std::vector<opencl::SelectedDevice> classified_devices(const Options& options) {
    std::vector<opencl::SelectedDevice> devices = opencl::choose_devices(options);
    for (opencl::SelectedDevice& device : devices)
        device.traits.device_class = DeviceId(
            std::ranges::find(devices, device.class_key(), &PhysicalDevice::class_key) - devices.begin());
    return devices;
}

std::vector<Seat> open_seats(const Options& options) {
    std::vector<Seat> seats;
    for (const opencl::SelectedDevice& member : classified_devices(options)) {
        const cl::Device device(member.id, true);
        const cl::Context context(device);
        seats.push_back({member, seats.size(), context, cl::CommandQueue(context, device)});
    }
    return seats;
}

std::string example_source(const std::string& file) {
    return read_file(example::kernel_file(file), mebibyte);
}

PinnedMemory::PinnedMemory(const Seat& seat, Bytes size)
    : queue_(seat.queue),
      buffer_(seat.context, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, size),
      bytes_(static_cast<std::byte*>(
                 queue_.enqueueMapBuffer(buffer_, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, size)),
             size) {}

PinnedMemory::~PinnedMemory() {
    clEnqueueUnmapMemObject(queue_(), buffer_(), bytes_.data(), 0, nullptr, nullptr);
    clFinish(queue_());
}

}  // namespace chorus::bench
