/// Cuts preprocessed source into its top-level declarations by its tokens alone. That works where Clang
/// cannot parse the source, as when it uses a vendor's built-in functions.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace chorus::analyzer {

/// A declaration, a function's definition, or a directive between those. Positions are offsets in the text.
struct TopLevelItem {
    std::size_t begin = 0;
    std::size_t end = 0;
    std::optional<std::size_t> body{};       ///< A function's opening brace.
    std::vector<std::string_view> tokens{};  ///< Without line markers, so they say nothing of the place.

    bool is_directive() const { return tokens.front() == "#"; }
    /// Whether this is a directive that may change the meaning of the declarations after it.
    bool affects_what_follows() const;
    bool has(std::string_view token) const;
    std::string digest() const;
};

using Outline = std::vector<TopLevelItem>;

/// The result points into `text`.
Outline outline_of(const std::string& text);

/// Null if the offset is in no item.
const TopLevelItem* item_at(const Outline& outline, std::size_t offset);

/// Overwrites a stretch of preprocessed text with spaces. Every other token keeps its offset, file and line.
void blank(std::string& text, std::size_t begin, std::size_t end);

/// Makes one translation unit of several that `unit_separator` sets apart, by blanking the declarations that
/// they repeat, such as those of a shared header. False if a pragma or an overload of one unit would act on
/// another.
bool join_units(std::string& text);

}  // namespace chorus::analyzer
