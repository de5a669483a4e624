#pragma once

#include <chorus/options.hpp>

#include <span>
#include <string>
#include <string_view>

namespace chorus {

/// One option in all its forms. The flag is `--name`, and the variable `CHORUS_NAME`.
struct OptionSpec {
    std::string_view name;
    std::string_view value;  ///< How help shows the value. Empty for a switch, whose flag takes none.
    std::string_view help;
    std::string_view expected;  ///< Completes "... must be".
    bool (*assign)(Options&, std::string_view text);

    std::string flag() const;
    std::string variable() const;
    /// Throws, naming the flag or variable that the text came from, if it is no value of this option.
    void apply(Options& options, std::string_view origin, std::string_view text) const;
};

std::span<const OptionSpec> option_table();

/// Throws if a field set through the API is out of range, or if fields contradict each other.
void validate(const Options& options);

}  // namespace chorus
