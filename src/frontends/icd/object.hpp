/// The base of all OpenCL objects: handles, their validation, and the program's reference counts.
#pragma once

#include "frontends/icd/entry.hpp"

#include <memory>
#include <mutex>

namespace chorus::icd {

/// What a handle points to. The ICD loader finds the driver through the first word.
struct HandleHeader {
    const cl_icd_dispatch* dispatch;
    cl_int kind;  ///< The status for a bad handle of this type, which tells the types apart.

    /// Checks `dispatch` first, since nothing after it may be read in another driver's handle.
    static bool is(const void* handle, cl_int kind) {
        const auto* const head = static_cast<const HandleHeader*>(handle);
        return head != nullptr && head->dispatch == &dispatch_table() && head->kind == kind;
    }
};

/// All of the program's references together hold one shared_ptr. Objects and commands that depend on this
/// object hold others, so it can outlive the last clRelease* call.
template <class Self, class HandleType, cl_int invalid, class Base = std::enable_shared_from_this<Self>>
class Object : private HandleHeader, public Base {
public:
    Object() : HandleHeader{&dispatch_table(), invalid} {}

    static Self& from(HandleType handle, cl_int otherwise = invalid) {
        require(HandleHeader::is(handle, invalid), otherwise);
        return static_cast<Self&>(static_cast<Object&>(*reinterpret_cast<HandleHeader*>(handle)));
    }
    static std::shared_ptr<Self> shared(HandleType handle, cl_int otherwise = invalid) {
        return from(handle, otherwise).shared_self();
    }

    std::shared_ptr<Self> shared_self() { return std::static_pointer_cast<Self>(this->shared_from_this()); }

    HandleType handle() { return reinterpret_cast<HandleType>(static_cast<HandleHeader*>(this)); }

    /// Gives the program one more reference.
    HandleType add_ref() {
        const std::lock_guard lock(count_mutex_);
        if (references_++ == 0) held_by_program_ = shared_self();
        return handle();
    }

    cl_uint references() const {
        const std::lock_guard lock(count_mutex_);
        return references_;
    }

    static void retain(HandleType handle) { from(handle).add_ref(); }

    static void release(HandleType handle) {
        Object& object = from(handle);
        std::shared_ptr<Self> last;  // declared first, since the object owns the mutex that is locked below
        const std::lock_guard lock(object.count_mutex_);
        require(object.references_ > 0, invalid);
        if (--object.references_ == 0) last = std::move(object.held_by_program_);
    }

private:
    mutable std::mutex count_mutex_;
    cl_uint references_ = 0;
    std::shared_ptr<Self> held_by_program_;
};

/// The program's callbacks for the destruction of an object. They run in reverse order of registration.
template <class HandleType>
class DestructorCallbacks {
public:
    using Function = void(CL_CALLBACK*)(HandleType, void*);

    void add(Function function, void* data) {
        require(function != nullptr, CL_INVALID_VALUE);
        const std::lock_guard lock(mutex_);
        calls_.emplace(calls_.begin(), function, data);
    }

    void call(HandleType handle) const {
        for (const auto& [function, data] : calls_) function(handle, data);
    }

private:
    std::mutex mutex_;
    std::vector<std::pair<Function, void*>> calls_;
};

}  // namespace chorus::icd
