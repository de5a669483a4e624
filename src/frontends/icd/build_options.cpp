#include "frontends/icd/build_options.hpp"

#include "base/error.hpp"

namespace chorus::icd {
namespace {

bool is_space(char character) {
    return std::string_view(" \t\n\r\v\f").find(character) != std::string_view::npos;
}

/// Takes a quoted stretch off the front of the text, and returns it without its quotes.
std::string_view take_quoted(std::string_view& text) {
    const std::size_t close = text.find(text.front(), 1);
    if (close == std::string_view::npos) fail("a quote in the build options is not closed: {}", text);
    const std::string_view quoted = text.substr(1, close - 1);
    text.remove_prefix(close + 1);
    return quoted;
}

std::string take_word(std::string_view& text, bool follows_define) {
    std::string word;
    while (!text.empty() && !is_space(text.front())) {
        const bool in_value =
            (follows_define || word.starts_with("-D")) && word.find('=') != std::string::npos;
        if (text.front() == '"' || (text.front() == '\'' && !in_value)) {
            word += take_quoted(text);
            continue;
        }
        if (text.starts_with("\\\"") || text.starts_with("\\ ")) text.remove_prefix(1);
        word += text.front();
        text.remove_prefix(1);
    }
    return word;
}

}  // namespace

std::vector<std::string> split_build_options(std::string_view text) {
    std::vector<std::string> words;
    while (!text.empty()) {
        if (is_space(text.front())) {
            text.remove_prefix(1);
        } else {
            words.push_back(take_word(text, !words.empty() && words.back() == "-D"));
        }
    }
    return words;
}

}  // namespace chorus::icd
