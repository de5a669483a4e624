#pragma once

#include <chorus/options.hpp>

#include <string>
#include <vector>

namespace chorus::command_line {

struct Finding {
    std::string part;
    bool is_sound;
    std::string text;  ///< Of a problem, it ends with the remedy.
};

/// Looks at the loader, the vendors' drivers, Chorus's own, the analyzer and the cache.
std::vector<Finding> check_installation(const Options& options);

}  // namespace chorus::command_line
