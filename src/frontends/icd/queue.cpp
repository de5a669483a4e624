#include "frontends/icd/queue.hpp"

#include "frontends/icd/event.hpp"

namespace chorus::icd {
namespace {

cl_command_queue make_queue(cl_context context, cl_device_id device, cl_command_queue_properties flags,
                            std::vector<cl_queue_properties> properties) {
    constexpr cl_command_queue_properties supported =
        CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE;
    auto owner = Context::shared(context);
    check_device(device);
    require((flags & ~(supported | CL_QUEUE_ON_DEVICE | CL_QUEUE_ON_DEVICE_DEFAULT)) == 0, CL_INVALID_VALUE);
    require((flags & ~supported) == 0, CL_INVALID_QUEUE_PROPERTIES);
    return std::make_shared<Queue>(std::move(owner), device, flags, std::move(properties))->add_ref();
}

cl_command_queue create_queue(cl_context context, cl_device_id device, cl_command_queue_properties flags) {
    return make_queue(context, device, flags, {});
}

cl_command_queue create_queue_with_properties(cl_context context, cl_device_id device,
                                              const cl_queue_properties* given) {
    std::vector<cl_queue_properties> properties = property_list(given, CL_INVALID_VALUE);
    cl_command_queue_properties flags = 0;
    bool sized = false;
    for (std::size_t key = 0; key + 1 < properties.size(); key += 2) {
        require(properties[key] == CL_QUEUE_PROPERTIES || properties[key] == CL_QUEUE_SIZE, CL_INVALID_VALUE);
        if (properties[key] == CL_QUEUE_PROPERTIES) flags = properties[key + 1];
        sized = sized || properties[key] == CL_QUEUE_SIZE;
    }
    require(!sized || (flags & CL_QUEUE_ON_DEVICE) != 0, CL_INVALID_VALUE);
    return make_queue(context, device, flags, std::move(properties));
}

Info queue_info(cl_command_queue handle, cl_command_queue_info what) {
    const Queue& queue = Queue::from(handle);
    switch (what) {
        case CL_QUEUE_CONTEXT:
            return queue.context->handle();
        case CL_QUEUE_DEVICE:
            return queue.device;
        case CL_QUEUE_REFERENCE_COUNT:
            return queue.references();
        case CL_QUEUE_PROPERTIES:
            return queue.flags;
        case CL_QUEUE_PROPERTIES_ARRAY:
            return queue.properties;
        case CL_QUEUE_DEVICE_DEFAULT:
            return cl_command_queue{};
        case CL_QUEUE_SIZE:
            refuse(CL_INVALID_COMMAND_QUEUE);  // only queues on a device have one
        default:
            refuse(CL_INVALID_VALUE);
    }
}

void flush_queue(cl_command_queue queue) {
    Queue::from(queue);
    the_engine().flush();
}

void finish_queue(cl_command_queue handle) {
    Queue& queue = Queue::from(handle);
    Event::wait(the_engine().incomplete_in(queue.events));
    require(!queue.has_unreported_failure.exchange(false), CL_OUT_OF_RESOURCES);
}

template <cl_command_type type>
void enqueue_order(cl_command_queue queue, cl_uint count, const cl_event* waits, cl_event* event) {
    Enqueue(queue, type, {count, waits, event}).submit(nullptr);
}

void enqueue_marker(cl_command_queue queue, cl_event* event) {
    Queue::from(queue);
    require(event != nullptr, CL_INVALID_VALUE);
    enqueue_order<CL_COMMAND_MARKER>(queue, 0, nullptr, event);
}

void enqueue_barrier(cl_command_queue queue) {
    enqueue_order<CL_COMMAND_BARRIER>(queue, 0, nullptr, nullptr);
}

void enqueue_wait(cl_command_queue queue, cl_uint count, const cl_event* waits) {
    Queue::from(queue);
    require(count > 0 && waits != nullptr, CL_INVALID_VALUE);
    for (cl_event event : std::span(waits, count)) Event::from(event);
    enqueue_order<CL_COMMAND_BARRIER>(queue, count, waits, nullptr);
}

}  // namespace

void add_queue_functions(cl_icd_dispatch& table) {
    table.clCreateCommandQueue = entry<create_queue>;
    table.clCreateCommandQueueWithProperties = entry<create_queue_with_properties>;
    table.clRetainCommandQueue = entry<Queue::retain>;
    table.clReleaseCommandQueue = entry<Queue::release>;
    table.clGetCommandQueueInfo = entry<queue_info>;
    table.clFlush = entry<flush_queue>;
    table.clFinish = entry<finish_queue>;
    table.clEnqueueMarkerWithWaitList = entry<enqueue_order<CL_COMMAND_MARKER>>;
    table.clEnqueueBarrierWithWaitList = entry<enqueue_order<CL_COMMAND_BARRIER>>;
    table.clEnqueueMarker = entry<enqueue_marker>;
    table.clEnqueueBarrier = entry<enqueue_barrier>;
    table.clEnqueueWaitForEvents = entry<enqueue_wait>;
}

}  // namespace chorus::icd
