#include "analyzer/outline.hpp"

#include "analysis/analysis.hpp"
#include "base/hash.hpp"

#include <clang/Basic/LangOptions.h>
#include <clang/Lex/Lexer.h>

#include <algorithm>
#include <set>

namespace chorus::analyzer {
namespace {

/// A declaration ends with a semicolon outside all brackets, and a function with its closing brace.
class OutlineBuilder {
public:
    explicit OutlineBuilder(std::string_view text) : text_(text) {}

    void add_directive(const std::vector<std::string_view>& tokens) {
        if (tokens.size() < 2 || tokens[1] == "line") return;
        const bool stands_alone = !is_open_;
        for (const std::string_view token : tokens) append(token);
        if (stands_alone) is_open_ = false;
    }

    void add_token(std::string_view token, clang::tok::TokenKind kind) {
        using namespace clang::tok;
        TopLevelItem& item = append(token);
        if (kind == r_paren || kind == r_square || kind == r_brace) depth_ -= depth_ > 0 ? 1 : 0;
        if (depth_ == 0) {
            if (kind == l_brace && follows_parenthesis_ && !has_initializer_ && !follows_tag_)
                item.body = item.end - token.size();
            has_initializer_ = has_initializer_ || kind == equal;
            follows_parenthesis_ = kind == r_paren;
            // In `struct __attribute__((packed)) {`, the brace follows a parenthesis but opens no function.
            follows_tag_ =
                token == "struct" || token == "union" || token == "enum" ||
                (follows_tag_ && (token.starts_with("__attribute") || kind == l_paren || kind == r_paren));
            if (kind == semi || (kind == r_brace && item.body)) is_open_ = has_initializer_ = false;
        }
        if (kind == l_paren || kind == l_square || kind == l_brace) ++depth_;
    }

    Outline take() { return std::move(items_); }

private:
    TopLevelItem& append(std::string_view token) {
        const auto offset = static_cast<std::size_t>(token.data() - text_.data());
        if (!std::exchange(is_open_, true)) items_.push_back({offset});
        items_.back().tokens.push_back(token);
        items_.back().end = offset + token.size();
        return items_.back();
    }

    std::string_view text_;
    Outline items_;
    bool is_open_ = false;  ///< The last item has not ended.
    unsigned depth_ = 0;
    // These describe the open item's tokens outside all brackets.
    bool follows_parenthesis_ = false;
    bool follows_tag_ = false;
    bool has_initializer_ = false;
};

/// A linker refuses a function that two units define, unless it is static or inline.
bool may_be_repeated(const TopLevelItem& item) {
    return !item.body || item.has("static") || item.has("inline");
}

}  // namespace

bool TopLevelItem::affects_what_follows() const {
    return is_directive() && !has("EXTENSION") && !has("diagnostic");
}

bool TopLevelItem::has(std::string_view token) const {
    return std::ranges::find(tokens, token) != tokens.end();
}

std::string TopLevelItem::digest() const {
    std::string spelling;
    for (const std::string_view token : tokens) spelling.append(token).push_back('\n');
    return chorus::digest({spelling});
}

Outline outline_of(const std::string& text) {
    clang::LangOptions language;
    language.C99 = language.Digraphs = language.LineComment = 1;
    clang::Lexer lexer({}, language, text.data(), text.data(), text.data() + text.size());
    OutlineBuilder builder(text);
    std::vector<std::string_view> directive;
    for (clang::Token token{};;) {
        lexer.LexFromRawLexer(token);
        if (token.isAtStartOfLine() || token.is(clang::tok::eof))
            builder.add_directive(std::exchange(directive, {}));
        if (token.is(clang::tok::eof)) return builder.take();

        const std::string_view spelling(lexer.getBufferLocation() - token.getLength(), token.getLength());
        if (!directive.empty() || (token.isAtStartOfLine() && token.is(clang::tok::hash))) {
            directive.push_back(spelling);
        } else {
            builder.add_token(spelling, token.getKind());
        }
    }
}

const TopLevelItem* item_at(const Outline& outline, std::size_t offset) {
    const auto found = std::ranges::upper_bound(outline, offset, {}, &TopLevelItem::end);
    return found != outline.end() && found->begin <= offset ? &*found : nullptr;
}

void blank(std::string& text, std::size_t begin, std::size_t end) {
    while (begin < end) {
        const std::size_t line_end = std::min(text.find('\n', begin), end);
        const std::string_view line = std::string_view(text).substr(begin, line_end - begin);
        // A loop's pragma must go with its loop. Other directives also act on the text after this stretch.
        if (!line.starts_with('#') ||
            (line.starts_with("#pragma") && line.find("unroll") != std::string_view::npos))
            text.replace(begin, line.size(), line.size(), ' ');
        begin = line_end + 1;
    }
}

bool join_units(std::string& text) {
    const std::string units = text;
    std::set<std::string> of_earlier_units;
    std::set<std::string> of_this_unit;
    for (const TopLevelItem& item : outline_of(units)) {
        if (units.compare(item.begin, unit_separator.size(), unit_separator) == 0) {
            text.replace(item.begin, unit_separator.size(), unit_separator.size(), ' ');
            of_earlier_units.merge(of_this_unit);
        } else if (item.is_directive()) {
            if (item.affects_what_follows() && item.has("pragma")) return false;
        } else if (item.has("overloadable") || item.has("__overloadable__")) {
            return false;  // it would compete for the calls of units that do not declare it
        } else if (of_earlier_units.contains(item.digest())) {
            if (may_be_repeated(item)) blank(text, item.begin, item.end);
        } else {
            of_this_unit.insert(item.digest());
        }
    }
    return true;
}

}  // namespace chorus::analyzer
