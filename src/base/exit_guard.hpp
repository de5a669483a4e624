#pragma once

#include <functional>
#include <list>

namespace chorus {

/// While it lives, the program calls `settle` before it destroys any static object. Work that is left running
/// in a driver past that point would find the driver's own statics gone.
class ExitGuard {
public:
    explicit ExitGuard(std::function<void()> settle);
    ExitGuard(const ExitGuard&) = delete;
    ExitGuard& operator=(const ExitGuard&) = delete;
    ~ExitGuard();

private:
    std::list<std::function<void()>>::iterator entry_;
};

}  // namespace chorus
