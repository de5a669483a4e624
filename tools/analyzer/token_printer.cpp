#include "analyzer/token_printer.hpp"

#include "base/text.hpp"

namespace chorus::analyzer {

void TokenPrinter::move_to(clang::SourceLocation location) {
    // Clang may count a presumed place's column by walking back along the line, so it is asked once for each.
    const clang::SourceManager& sources = preprocessor_.getSourceManager();
    const auto [file, offset] = sources.getDecomposedExpansionLoc(location);
    const std::pair physical_line(file, sources.getLineNumber(file, offset));
    if (std::exchange(physical_line_, physical_line) == physical_line && !at_line_start()) return;

    const clang::PresumedLoc place = sources.getPresumedLoc(location);
    if (place.isInvalid()) return;

    constexpr unsigned most_empty_lines = 8;
    if (file_ == place.getFilename() && place.getLine() >= line_ &&
        place.getLine() - line_ <= most_empty_lines) {
        text_.append(place.getLine() - line_, '\n');
    } else {
        file_ = place.getFilename();
        if (!at_line_start()) text_ += '\n';
        text_ += "#line " + std::to_string(place.getLine()) + ' ' + c_literal(file_) + '\n';
    }
    line_ = place.getLine();
}

void TokenPrinter::print(const clang::Token& token) {
    const clang::SourceManager& sources = preprocessor_.getSourceManager();
    move_to(token.getLocation());
    const clang::SourceLocation spelling = sources.getSpellingLoc(token.getLocation());
    if (at_line_start()) {
        constexpr unsigned deepest_indent = 256;
        text_.append(std::min(sources.getExpansionColumnNumber(token.getLocation()) - 1, deepest_indent),
                     ' ');
    } else if (spelling != last_end_) {
        text_ += ' ';  // tokens that were not written side by side might fuse
    }
    text_ += preprocessor_.getSpelling(token, spelling_);
    ++token_count_;
    last_end_ = spelling.getLocWithOffset(static_cast<int>(token.getLength()));
}

void TokenPrinter::print_directive(clang::SourceLocation location, const std::string& directive) {
    move_to(location);
    if (!at_line_start()) {
        text_ += '\n';
        ++line_;
    }
    text_ += directive + '\n';
    ++line_;
}

}  // namespace chorus::analyzer
