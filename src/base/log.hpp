/// The `--verbose` log, which says on standard error what a runtime decides and why.
#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

namespace chorus {

class Log {
public:
    explicit Log(bool enabled = false) : enabled_(enabled) {}

    bool enabled() const { return enabled_; }

    template <class... Args>
    void operator()(fmt::format_string<Args...> format, Args&&... args) const {
        if (enabled_) write(fmt::format(format, std::forward<Args>(args)...));
    }

    /// Writes whether or not a log is enabled: for warnings, and failures with no caller to report to.
    static void write(std::string_view line);

private:
    bool enabled_;
};

}  // namespace chorus
