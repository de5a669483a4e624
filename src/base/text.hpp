/// Small helpers that split, parse and format text, independently of the locale.
#pragma once

#include "base/units.hpp"

#include <charconv>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace chorus {

std::string_view trim(std::string_view text);
std::string_view without_byte_order_mark(std::string_view text);
bool is_utf16(std::string_view text);
std::string_view first_line(std::string_view text);
std::string lower_case(std::string_view text);

/// The trimmed fields between separators, empty ones included.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(std::span<const std::string> parts, std::string_view separator);

/// `text` as a C string literal.
std::string c_literal(std::string_view text);

/// Such as "512 bytes" or "1.5 GiB".
std::string format_bytes(Bytes bytes);
/// Such as "12.3 ms".
std::string format_seconds(Seconds seconds);
std::string format_rate(double bytes_per_second);

/// Replaces each character that could control a terminal by a blank.
std::string printable(std::string_view text);
/// Like `printable`, but keeps line feeds and tabs.
std::string printable_lines(std::string_view text);

/// Breaks `text` into indented lines that fit a terminal.
std::string wrapped(std::string_view text, std::string_view indent);

/// The number that all of `text` spells, whatever the locale.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
    Number value{};
    const char* const end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, value);
    if (error != std::errc() || stop != end) return std::nullopt;
    return value;
}

/// A size such as "4096", "64M", "1.5G" or "2 GiB". Multiples are powers of 1024.
std::optional<Bytes> parse_bytes(std::string_view text);

}  // namespace chorus
