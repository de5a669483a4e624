#include "frontends/icd/context.hpp"

namespace chorus::icd {
namespace {

cl_context create_context(const cl_context_properties* properties, cl_uint count, const cl_device_id* devices,
                          Context::Notify notify, void* data) {
    require(count > 0, CL_INVALID_VALUE);
    check_device_list(count, devices);
    return std::make_shared<Context>(devices[0], properties, notify, data)->add_ref();
}

cl_context create_context_from_type(const cl_context_properties* properties, cl_device_type type,
                                    Context::Notify notify, void* data) {
    return std::make_shared<Context>(find_device(type), properties, notify, data)->add_ref();
}

Info context_info(cl_context handle, cl_context_info what) {
    const Context& context = Context::from(handle);
    switch (what) {
        case CL_CONTEXT_REFERENCE_COUNT:
            return context.references();
        case CL_CONTEXT_NUM_DEVICES:
            return cl_uint{1};
        case CL_CONTEXT_DEVICES:
            return context.device;
        case CL_CONTEXT_PROPERTIES:
            return context.properties;
        default:
            refuse(CL_INVALID_VALUE);
    }
}

void on_context_end(cl_context context, DestructorCallbacks<cl_context>::Function function, void* data) {
    Context::from(context).destructor_callbacks.add(function, data);
}

}  // namespace

Context::Context(cl_device_id found, const cl_context_properties* given, Notify notify, void* data)
    : device(found), properties(property_list(given, CL_INVALID_PROPERTY)), notify_(notify), data_(data) {
    require(notify != nullptr || data == nullptr, CL_INVALID_VALUE);
    for (std::size_t key = 0; key + 1 < properties.size(); key += 2) {
        const cl_context_properties value = properties[key + 1];
        if (properties[key] == CL_CONTEXT_PLATFORM) {
            require(value == reinterpret_cast<cl_context_properties>(the_platform()), CL_INVALID_PLATFORM);
        } else {
            require(
                properties[key] == CL_CONTEXT_INTEROP_USER_SYNC && (value == CL_TRUE || value == CL_FALSE),
                CL_INVALID_PROPERTY);
        }
    }
    Platform::get().open();
}

void Context::report(const std::string& message) const {
    Log::write(message);
    if (notify_ != nullptr) notify_(message.c_str(), nullptr, 0, data_);
}

void check_device_list(cl_uint count, const cl_device_id* devices) {
    require((count == 0) == (devices == nullptr), CL_INVALID_VALUE);
    for (cl_device_id device : std::span(devices, count)) check_device(device);
}

void add_context_functions(cl_icd_dispatch& table) {
    table.clCreateContext = entry<create_context>;
    table.clCreateContextFromType = entry<create_context_from_type>;
    table.clRetainContext = entry<Context::retain>;
    table.clReleaseContext = entry<Context::release>;
    table.clGetContextInfo = entry<context_info>;
    table.clSetContextDestructorCallback = entry<on_context_end>;
}

}  // namespace chorus::icd
