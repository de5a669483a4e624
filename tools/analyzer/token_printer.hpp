#pragma once

#include <clang/Lex/Preprocessor.h>

#include <string>

namespace chorus::analyzer {

/// Writes tokens out as source again, each on the line that it came from, so that any compiler's messages
/// about the result name the user's file and line.
class TokenPrinter {
public:
    explicit TokenPrinter(const clang::Preprocessor& preprocessor) : preprocessor_(preprocessor) {}

    void print(const clang::Token& token);

    /// `directive` starts with '#'.
    void print_directive(clang::SourceLocation location, const std::string& directive);

    const std::string& text() const { return text_; }
    std::size_t token_count() const { return token_count_; }

private:
    void move_to(clang::SourceLocation location);
    bool at_line_start() const { return text_.empty() || text_.back() == '\n'; }

    const clang::Preprocessor& preprocessor_;
    std::string text_;
    std::size_t token_count_ = 0;
    std::string file_;
    unsigned line_ = 0;
    std::pair<clang::FileID, unsigned> physical_line_;  ///< Of the last token, whatever #line says.
    llvm::SmallString<64> spelling_;
    clang::SourceLocation last_end_;  ///< Where the last token's spelling ends.
};

}  // namespace chorus::analyzer
