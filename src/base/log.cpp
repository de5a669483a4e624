#include "base/log.hpp"

#include "base/text.hpp"

#include <cstdio>
#include <string>

namespace chorus {

void Log::write(std::string_view line) {
    // One call per line, so that lines from several threads do not mix.
    const std::string text = fmt::format("chorus: {}\n", printable_lines(line));
    static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr));
}

}  // namespace chorus
