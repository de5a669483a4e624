#pragma once

#include "frontends/icd/platform.hpp"

namespace chorus::icd {

class Context : public Object<Context, cl_context, CL_INVALID_CONTEXT> {
public:
    using Notify = void(CL_CALLBACK*)(const char*, const void*, std::size_t, void*);

    Context(cl_device_id found, const cl_context_properties* given, Notify notify, void* data);
    Context(const Context&) = delete;
    Context& operator=(const Context&) = delete;
    ~Context() { destructor_callbacks.call(handle()); }

    /// Tells the cause of a failure to standard error, and to the program if it asked. No lock may be held.
    void tell(const std::string& message) const;

    _cl_device_id* const device;
    const std::vector<cl_context_properties> properties;
    DestructorCallbacks<cl_context> destructor_callbacks;

private:
    Notify notify_;
    void* data_;
};

/// A list that may be left out, and can only name the one device.
void check_device_list(cl_uint count, const cl_device_id* devices);

}  // namespace chorus::icd
