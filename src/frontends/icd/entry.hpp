/// Adapts the driver's functions, which throw and return plain values, to OpenCL's calling conventions.
/// `entry<function>` is the wrapper that goes in the ICD dispatch table.
#pragma once

#include "providers/cl_headers.hpp"

#include <CL/cl_icd.h>
#include <algorithm>
#include <cstring>
#include <span>
#include <string>
#include <vector>

namespace chorus::icd {

/// The program broke a rule of the specification. `status` is the error code for that rule.
struct ApiError {
    cl_int status;
};

[[noreturn]] inline void refuse(cl_int status) {
    throw ApiError{status};
}

inline void require(bool holds, cl_int otherwise) {
    if (!holds) refuse(otherwise);
}

/// The status for the exception being handled. A cause that no status can express goes to standard error.
cl_int current_status() noexcept;

/// The result of a clGet*Info query. The program gets the bytes of the value, so its type must be exact.
class Info {
public:
    template <class Value>
        requires std::is_trivially_copyable_v<Value>
    Info(const Value& value) : bytes_(bytes_of(std::span(&value, 1))) {}
    template <class Value>
    Info(const std::vector<Value>& values) : bytes_(bytes_of(std::span(values))) {}
    Info(const std::string& text) : bytes_(text + '\0') {}

    void deliver(std::size_t room, void* value, std::size_t* size) const {
        if (value != nullptr) {
            require(room >= bytes_.size(), CL_INVALID_VALUE);
            std::memcpy(value, bytes_.data(), bytes_.size());
        }
        if (size != nullptr) *size = bytes_.size();
    }

private:
    template <class Value>
    static std::string bytes_of(std::span<const Value> values) {
        return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
    }

    std::string bytes_;
};

inline Info truth(bool value) {
    return static_cast<cl_bool>(value);
}

template <auto function>
struct Entry;

/// A function without a result returns a status.
template <class... Arguments, void (*function)(Arguments...)>
struct Entry<function> {
    static cl_int CL_API_CALL call(Arguments... arguments) noexcept {
        try {
            function(arguments...);
            return CL_SUCCESS;
        } catch (...) {
            return current_status();
        }
    }
};

/// A function that returns a handle or an address gains a last parameter for the status.
template <class Made, class... Arguments, Made* (*function)(Arguments...)>
struct Entry<function> {
    static Made* CL_API_CALL call(Arguments... arguments, cl_int* status) noexcept {
        cl_int ignored = CL_SUCCESS;
        cl_int& outcome = status != nullptr ? *status : ignored;
        try {
            Made* const made = function(arguments...);
            outcome = CL_SUCCESS;
            return made;
        } catch (...) {
            outcome = current_status();
            return nullptr;
        }
    }
};

/// A function that returns `Info` gains the three parameters that all clGet*Info functions end with.
template <class... Keys, Info (*function)(Keys...)>
struct Entry<function> {
    static cl_int CL_API_CALL call(Keys... keys, std::size_t room, void* value, std::size_t* size) noexcept {
        try {
            function(keys...).deliver(room, value, size);
            return CL_SUCCESS;
        } catch (...) {
            return current_status();
        }
    }
};

template <auto function>
inline constexpr auto entry = &Entry<function>::call;

/// Returns a list in OpenCL's way: up to `room` values in `out`, and the full length in `count`.
template <class Value>
void deliver_list(const std::vector<Value>& values, cl_uint room, Value* out, cl_uint* count) {
    require(room > 0 || out == nullptr, CL_INVALID_VALUE);
    if (out != nullptr) std::copy_n(values.begin(), std::min<std::size_t>(room, values.size()), out);
    if (count != nullptr) *count = static_cast<cl_uint>(values.size());
}

/// Copies a list of keys and values, including its terminating zero. Empty for null.
template <class Property>
std::vector<Property> property_list(const Property* list, cl_int if_repeated) {
    std::vector<Property> result;
    if (list == nullptr) return result;
    for (; *list != 0; list += 2) {
        for (std::size_t key = 0; key < result.size(); key += 2) require(result[key] != *list, if_repeated);
        result.insert(result.end(), list, list + 2);
    }
    result.push_back(0);
    return result;
}

const cl_icd_dispatch& dispatch_table();

// Each part of the driver puts its own functions in the table.
void add_platform_functions(cl_icd_dispatch& table);
void add_device_functions(cl_icd_dispatch& table);
void add_context_functions(cl_icd_dispatch& table);
void add_queue_functions(cl_icd_dispatch& table);
void add_event_functions(cl_icd_dispatch& table);
void add_memory_functions(cl_icd_dispatch& table);
void add_image_functions(cl_icd_dispatch& table);
void add_sampler_functions(cl_icd_dispatch& table);
void add_transfer_functions(cl_icd_dispatch& table);
void add_map_functions(cl_icd_dispatch& table);
void add_program_functions(cl_icd_dispatch& table);
void add_kernel_functions(cl_icd_dispatch& table);
void add_launch_functions(cl_icd_dispatch& table);
void add_absent_functions(cl_icd_dispatch& table);

}  // namespace chorus::icd
