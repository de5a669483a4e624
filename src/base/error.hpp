/// Throws `chorus::Error` with a formatted message, and words other exceptions for the user.
#pragma once

#include <chorus/error.hpp>

#include <fmt/core.h>

#include <utility>

namespace chorus {

inline constexpr const char* out_of_memory = "the host ran out of memory";

inline const char* message_of(const std::exception& error) {
    return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? out_of_memory : error.what();
}

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
    throw Error(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace chorus
