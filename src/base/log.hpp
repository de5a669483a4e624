#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

namespace chorus {

/// Tells on standard error what a runtime decides and why, if its user asked for that.
class Log {
public:
    explicit Log(bool enabled = false) : enabled_(enabled) {}

    bool enabled() const { return enabled_; }

    template <class... Args>
    void operator()(fmt::format_string<Args...> format, Args&&... args) const {
        if (enabled_) write(fmt::format(format, std::forward<Args>(args)...));
    }

    /// For the rare failure that no caller is left to hear of.
    static void write(std::string_view line);

private:
    bool enabled_;
};

}  // namespace chorus
