/// cl_command_queue. A queue only orders its commands. Those of all queues go to the one engine.
#pragma once

#include "frontends/icd/context.hpp"

#include <atomic>

namespace chorus::icd {

class Queue : public Object<Queue, cl_command_queue, CL_INVALID_COMMAND_QUEUE> {
public:
    Queue(std::shared_ptr<Context> owner, cl_device_id named, cl_command_queue_properties chosen,
          std::vector<cl_queue_properties> given)
        : context(std::move(owner)), device(named), flags(chosen), properties(std::move(given)) {}

    bool in_order() const { return (flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) == 0; }
    bool profiles() const { return (flags & CL_QUEUE_PROFILING_ENABLE) != 0; }

    const std::shared_ptr<Context> context;
    _cl_device_id* const device;
    const cl_command_queue_properties flags;
    const std::vector<cl_queue_properties> properties;
    std::atomic<bool> has_unreported_failure = false;
    EventQueue events;
};

}  // namespace chorus::icd
