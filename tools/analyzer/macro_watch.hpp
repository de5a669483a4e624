#pragma once

#include "analyzer/token_printer.hpp"

#include <clang/Lex/PPCallbacks.h>

#include <memory>
#include <set>
#include <string>
#include <vector>

namespace chorus::analyzer {

/// Where a program's text depends on what only the device's compiler knows.
struct DeviceDependence {
    std::vector<std::string>
        tested;                     ///< Macros that conditionals test, and that the program has not defined.
    std::set<std::string> spelled;  ///< Names that may be the device's macros, and that reach # or ##.
    std::string compiler_query;     ///< The first use of `__has_builtin` or its kind.
};

/// Also passes on to `printer` the directives that may act on the device's macros.
std::unique_ptr<clang::PPCallbacks> watch_macros(const clang::SourceManager& sources, TokenPrinter& printer,
                                                 DeviceDependence& found);

}  // namespace chorus::analyzer
