#pragma once

#include <chorus/error.hpp>

#include <fmt/core.h>

#include <utility>

namespace chorus {

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
    throw Error(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace chorus
