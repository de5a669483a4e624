#include "providers/source.hpp"

#include "analysis/analysis.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"

#include <algorithm>
#include <filesystem>

namespace chorus {
namespace {

/// Drivers split their options at spaces, and do not agree on any way to quote.
bool is_plain_word(std::string_view text) {
    return text.find_first_of(" \t\r\n\"'\\") == std::string_view::npos;
}

std::string directive(char kind, std::string_view argument) {
    const std::string_view name = argument.substr(0, argument.find('='));
    const std::string_view plain_name = name.substr(0, name.find('('));
    constexpr std::string_view name_characters =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    if (plain_name.empty() || plain_name.find_first_not_of(name_characters) != std::string_view::npos) {
        fail("'{}' is no macro's name. Give each build option as a string of its own", name);
    }
    if (argument.find_first_of("\r\n") != std::string_view::npos)
        fail("the value of the macro {} has a line break", name);
    if (kind == 'U') return fmt::format("#undef {}\n", plain_name);
    // The empty line keeps a final backslash from swallowing the next directive.
    return fmt::format("#define {} {}\n\n", name, name == argument ? "1" : argument.substr(name.size() + 1));
}

/// Finds `#include` and `__has_include`. The hash sign may be spelled as a digraph or a trigraph, and be
/// followed by a comment or a spliced line.
bool has_include(std::string_view text) {
    for (std::size_t at = text.find("include"); at != std::string::npos; at = text.find("include", at + 1)) {
        const std::size_t before = at == 0 ? std::string::npos : text.find_last_not_of(" \t\r\n\v\f", at - 1);
        if (before != std::string::npos &&
            std::string_view("#:=/\\_").find(text[before]) != std::string_view::npos)
            return true;
    }
    return false;
}

}  // namespace

Source make_source(std::string_view text, std::string file_name, const std::vector<std::string>& options) {
    if (text.size() > largest_source)
        fail("{} is over the limit of {}", file_name, format_bytes(largest_source));
    if (is_utf16(text)) fail("{} is in UTF-16: save it as UTF-8", file_name);
    while (text.ends_with('\0')) text.remove_suffix(1);
    if (text.find('\0') != std::string_view::npos) fail("{} is not OpenCL C: it holds zero bytes", file_name);

    Source source{std::string(without_byte_order_mark(text)), std::move(file_name), {}, {}, {}};
    for (auto next = options.begin(); next != options.end(); ++next) {
        const std::string_view option = trim(*next);
        if (option.empty()) continue;
        if (!option.starts_with("-D") && !option.starts_with("-U") && !option.starts_with("-I")) {
            if (!option.starts_with('-') || !is_plain_word(option)) {
                fail("'{}' is not a build option. Give each as a string of its own", option);
            }
            source.compiler_options.emplace_back(option);
            continue;
        }
        std::string_view argument = trim(option.substr(2));
        if (argument.empty() && ++next != options.end()) argument = *next;
        if (argument.empty()) fail("the build option {} needs a value", option);
        if (option[1] == 'I') {
            source.include_folders.push_back((working_folder() / argument).string());
        } else {
            source.directives += directive(option[1], argument);
        }
    }
    return source;
}

bool Source::may_include() const {
    return has_include(text) || has_include(directives) || std::ranges::any_of(linked, &Source::may_include);
}

bool Source::mentions(std::string_view word) const {
    const auto has_word = [&](const std::string& part) { return part.find(word) != std::string::npos; };
    return has_word(text) || has_word(directives) ||
           std::ranges::any_of(headers, [&](const auto& header) { return has_word(header.second); }) ||
           std::ranges::any_of(linked, [&](const Source& unit) { return unit.mentions(word); });
}

std::string Source::line_named_in(std::string_view message) const {
    const auto line_of = [&](const std::string& name, std::string_view contents) -> std::string {
        const std::size_t at = message.find(" at " + name + ':');
        std::size_t number = 0;
        if (at != std::string_view::npos)
            std::from_chars(message.data() + at + name.size() + 5, message.data() + message.size(), number);
        if (number == 0) return {};
        const std::vector<std::string_view> lines = split(contents, '\n');
        return number <= lines.size() ? std::string(lines[number - 1]) : "";
    };
    // A text with line markers numbers its lines in its own way.
    std::string found = text.find("#line") == std::string::npos ? line_of(file_name, text) : "";
    for (const auto& [path, contents] : headers) found += line_of(path, contents);
    for (const Source& unit : linked) found = found.empty() ? unit.line_named_in(message) : found;
    return found;
}

std::string Source::digest() const {
    std::string all = chorus::digest(
        {text, file_name, directives, join(include_folders, "\n"), join(compiler_options, " ")});
    for (const auto& [path, contents] : headers) all = chorus::digest({all, path, contents});
    for (const Source& unit : linked) all = chorus::digest({all, unit.digest()});
    return all;
}

bool Source::has_plain_folders() const {
    return std::ranges::all_of(include_folders, is_plain_word) &&
           std::ranges::all_of(linked, &Source::has_plain_folders);
}

std::string Source::unprocessed_text() const {
    return fmt::format("{}#line 1 {}\n{}", directives, c_literal(file_name), text);
}

/// The options are part of every cache's key, the driver's too. So folders are named only if the text needs
/// them, and a program stays warm in any working folder.
std::string Source::unprocessed_options() const {
    std::string result = join(compiler_options, " ") + " -cl-kernel-arg-info";
    if (!may_include()) return result;

    std::vector<std::string> folders = include_folders;
    folders.insert(folders.begin(), (working_folder() / file_name).parent_path().string());
    for (const std::string& folder : folders) {
        if (is_plain_word(folder)) result += " -I" + folder;
    }
    return result;
}

}  // namespace chorus
