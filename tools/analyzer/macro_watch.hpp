#pragma once

#include "analyzer/token_printer.hpp"

#include <clang/Lex/PPCallbacks.h>

#include <functional>
#include <set>
#include <string>

namespace chorus::analyzer {

/// Where a program's text depends on what only the device's compiler knows.
struct DeviceDependence {
    std::set<std::string> tested;   ///< Macros that conditionals test, and that the program has not defined.
    std::set<std::string> spelled;  ///< Names that may be the device's macros, and that reach # or ##.
    std::string compiler_query;     ///< The first query, such as `__has_warning`, that no device is asked.
};

/// Hears of a macro that is past a limit. Clang cannot be stopped in mid-expansion, so it must not return.
using Refuse = std::function<void(clang::SourceLocation, const std::string& message)>;

/// Also passes on to `printer` the directives that may act on the device's macros.
void watch_macros(clang::Preprocessor& preprocessor, TokenPrinter& printer, DeviceDependence& found,
                  Refuse refuse);

}  // namespace chorus::analyzer
