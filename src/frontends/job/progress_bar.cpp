#include <chorus/long_job.hpp>

#include <fmt/core.h>

#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <string>

namespace chorus {
namespace {

std::string spell_rate(double rate) {
    constexpr std::string_view prefixes = " kMGTPE";
    std::size_t power = 0;
    for (; rate >= 999.5 && power + 1 < prefixes.size(); ++power) rate /= 1000;
    return fmt::format("{:.3g}{}/s", rate, prefixes.substr(power, power > 0 ? 1 : 0));
}

std::string spell_time(double seconds) {
    constexpr double day = 24 * 3600;
    if (seconds >= 2 * day) return fmt::format("{:.0f} days", seconds / day);
    const auto whole = static_cast<unsigned>(std::ceil(seconds));
    return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace

void progress_bar(const Progress& progress) {
    constexpr std::size_t width = 30;
    if (::isatty(STDERR_FILENO) == 0) return;
    const double part = progress.done >= progress.total
                            ? 1
                            : static_cast<double>(progress.done) / static_cast<double>(progress.total);
    std::string line = fmt::format(
        "\r[{:<{}}] {:5.1f}%", std::string(static_cast<std::size_t>(part * width), '#'), width, 100 * part);
    if (progress.rate > 0) line += "  " + spell_rate(progress.rate);
    if (progress.rate > 0 && !progress.last)
        line += fmt::format("  {} left",
                            spell_time(static_cast<double>(progress.total - progress.done) / progress.rate));
    static_cast<void>(std::fputs((line + (progress.last ? "\x1B[K\n" : "\x1B[K")).c_str(), stderr));
}

}  // namespace chorus
