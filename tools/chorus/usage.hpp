#pragma once

#include "base/option_table.hpp"
#include "base/spelling.hpp"

#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include <optional>

namespace chorus::command_line {

/// The flags and commands that may follow what was parsed.
inline std::vector<std::string> known_words(const CLI::App& app) {
    const CLI::App& chosen = app.get_subcommands().empty() ? app : *app.get_subcommands().front();
    std::vector<std::string> words = option_flags();
    for (const CLI::Option* option : chosen.get_options()) {
        for (const std::string& name : option->get_lnames()) words.push_back("--" + name);
    }
    for (const CLI::App* command : chosen.get_subcommands({})) words.push_back(command->get_name());
    return words;
}

/// The exit status, if that is all: after help, or after a mistake, which it names.
inline std::optional<int> parse(CLI::App& app, int argc, char** argv) {
    try {
        app.parse(argc, argv);
        return std::nullopt;
    } catch (const CLI::Success& answered) {
        return app.exit(answered);
    } catch (const CLI::ParseError& error) {
        std::string message = error.what();
        std::string hint;
        if (const std::vector<std::string> extras = app.remaining(true); !extras.empty()) {
            message = fmt::format("'{}' is not expected", extras.front());
            hint = suggestion(extras.front().substr(0, extras.front().find('=')), known_words(app));
        }
        fmt::print(stderr, "{}: {}{}\n", app.get_name(), message, hint.empty() ? ". See --help" : hint);
        return 2;
    }
}

}  // namespace chorus::command_line
