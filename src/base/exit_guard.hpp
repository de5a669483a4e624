/// While an ExitGuard lives, an exiting program calls its `settle` before destroying any static object. Work
/// left running in a driver past that point would find the driver's own statics gone.
#pragma once

#include <functional>
#include <list>

namespace chorus {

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
