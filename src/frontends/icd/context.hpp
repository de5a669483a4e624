/// cl_context. All contexts share one engine, so a context holds only its properties and callbacks.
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

    /// Writes to standard error, and calls the program's error callback if there is one. Hold no lock.
    void report(const std::string& message) const;

    _cl_device_id* const device;
    const std::vector<cl_context_properties> properties;
    DestructorCallbacks<cl_context> destructor_callbacks;

private:
    Notify notify_;
    void* data_;
};

/// The list may be empty. Otherwise it may name only the Chorus device.
void check_device_list(cl_uint count, const cl_device_id* devices);

}  // namespace chorus::icd
