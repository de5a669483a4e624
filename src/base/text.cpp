#include "base/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace chorus {

std::string_view trim(std::string_view text) {
    constexpr std::string_view blanks = " \t\r\n";
    const auto first = text.find_first_not_of(blanks);
    if (first == std::string_view::npos) return {};
    return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

std::string_view without_byte_order_mark(std::string_view text) {
    constexpr std::string_view mark = "\xEF\xBB\xBF";
    return text.starts_with(mark) ? text.substr(mark.size()) : text;
}

bool is_utf16(std::string_view text) {
    return text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF");
}

std::string_view first_line(std::string_view text) {
    return text.substr(0, text.find('\n'));
}

std::string lower_case(std::string_view text) {
    std::string result(text);
    for (char& c : result) {
        if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
    }
    return result;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
    std::vector<std::string_view> fields;
    for (;;) {
        const auto end = text.find(separator);
        fields.push_back(trim(text.substr(0, end)));
        if (end == std::string_view::npos) return fields;
        text.remove_prefix(end + 1);
    }
}

std::string join(std::span<const std::string> parts, std::string_view separator) {
    std::string result;
    for (const std::string& part : parts) {
        if (&part != parts.data()) result += separator;
        result += part;
    }
    return result;
}

std::string c_literal(std::string_view text) {
    std::string result = "\"";
    for (const char c : text) {
        if (c == '"' || c == '\\' || c == '?') {  // two question marks could start a trigraph
            result += {'\\', c};
        } else if (static_cast<unsigned char>(c) < ' ' || static_cast<unsigned char>(c) > '~') {
            result += fmt::format("\\{:03o}", static_cast<unsigned char>(c));
        } else {
            result += c;
        }
    }
    return result + '"';
}

std::string format_bytes(Bytes bytes) {
    if (bytes < kibibyte) return fmt::format("{} bytes", bytes);
    constexpr std::array units{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = real(bytes) / kibibyte;
    std::size_t unit = 0;
    for (; value >= kibibyte; ++unit) value /= kibibyte;
    return fmt::format("{:.4g} {}", value, units.at(unit));
}

std::string format_seconds(Seconds seconds) {
    if (seconds >= 100) return fmt::format("{:.0f} s", seconds);
    if (seconds >= 0.9995) return fmt::format("{:.3g} s", seconds);
    if (seconds >= 0.9995 * millisecond) return fmt::format("{:.3g} ms", seconds / millisecond);
    return fmt::format("{:.3g} us", std::round(seconds * 1e9) / 1e3);
}

std::string format_rate(double bytes_per_second) {
    return fmt::format("{:.{}f} GB/s", bytes_per_second / 1e9, bytes_per_second < 1e9 ? 3 : 1);
}

std::string printable_lines(std::string_view text) {
    std::string result;
    for (const char c : text) {
        const auto code = static_cast<unsigned char>(c);
        if (result.ends_with('\xC2') && code >= 0x80 && code < 0xA0) {  // C1 controls, in UTF-8
            result.back() = ' ';
        } else {
            result += (code < ' ' && c != '\n' && c != '\t') || code == 0x7F ? ' ' : c;
        }
    }
    return result;
}

std::string printable(std::string_view text) {
    std::string result = printable_lines(text);
    std::ranges::replace_if(
        result, [](char c) { return c == '\n' || c == '\t'; }, ' ');
    return result;
}

std::string wrapped(std::string_view text, std::string_view indent) {
    constexpr std::size_t width = 100;
    std::string result;
    std::string line;
    for (const std::string_view word : split(text, ' ')) {
        if (!line.empty() && line.size() + word.size() >= width) result += std::exchange(line, {}) + '\n';
        line.append(line.empty() ? indent : " ").append(word);
    }
    return result + line + '\n';
}

std::optional<Bytes> parse_bytes(std::string_view text) {
    const auto digits = std::min(text.size(), text.find_first_not_of("0123456789."));
    const auto number = parse_number<double>(text.substr(0, digits));
    const std::string suffix = lower_case(trim(text.substr(digits)));
    if (!number) return std::nullopt;

    double multiple = 1;
    if (!suffix.empty() && suffix != "b") {
        const auto power = std::string_view("kmgt").find(suffix[0]);
        const std::string_view rest = std::string_view(suffix).substr(1);
        if (power == std::string_view::npos || !(rest.empty() || rest == "b" || rest == "ib")) {
            return std::nullopt;
        }
        multiple = std::pow(real(kibibyte), real(power + 1));
    }
    const double bytes = *number * multiple;
    if (bytes >= real(UINT64_MAX) || (bytes > 0 && bytes < 1)) return std::nullopt;
    return static_cast<Bytes>(bytes);
}

}  // namespace chorus
