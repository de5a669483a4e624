#pragma once

#include "base/temporary_folder.hpp"

#include <chorus/error.hpp>
#include <chorus/launch.hpp>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>

namespace chorus::test {

using testing::AllOf;
using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

inline constexpr const char* no_error = "(nothing was thrown)";

/// The message of the chorus::Error that `action` throws.
template <class Action>
std::string error_of(Action action) {
    try {
        action();
    } catch (const Error& error) {
        return error.what();
    }
    return no_error;
}

#define EXPECT_ERROR(statement, text) \
    EXPECT_THAT(::chorus::test::error_of([&] { statement; }), ::testing::HasSubstr(text))

/// 0, so that every run tries the same cases, unless the tests are shuffled.
inline unsigned shuffle_seed() {
    return GTEST_FLAG_GET(shuffle) ? static_cast<unsigned>(testing::UnitTest::GetInstance()->random_seed())
                                   : 0;
}

/// With a byte-order mark and CRLF.
inline std::string as_windows_saves(std::string_view text) {
    std::string saved = "\xEF\xBB\xBF";
    for (const char c : text) saved += c == '\n' ? "\r\n" : std::string(1, c);
    return saved;
}

/// Its name has a space and an accent, as users' folders do.
class TemporaryFolder : public chorus::TemporaryFolder {
public:
    TemporaryFolder() : chorus::TemporaryFolder("chorus café ") {}

    std::filesystem::path write(const std::string& name, std::string_view contents) const {
        EXPECT_TRUE(replace_file(path() / name, contents));
        return path() / name;
    }

    std::filesystem::path script(const std::string& name, const std::string& commands) const {
        std::filesystem::permissions(write(name, "#!/bin/sh\n" + commands + '\n'),
                                     std::filesystem::perms::owner_all);
        return path() / name;
    }
};

/// Gives a tuning number another value for a while.
template <class Value>
class Override {
public:
    Override(Value& number, std::type_identity_t<Value> value)
        : number_(number), usual_(std::exchange(number, value)) {}
    Override(const Override&) = delete;
    Override& operator=(const Override&) = delete;
    ~Override() { number_ = usual_; }

private:
    Value& number_;
    Value usual_;
};

class ScopedVariable {
public:
    ScopedVariable(std::string name, const std::string& value)
        : name_(std::move(name)), before_(environment(name_)) {
        ::setenv(name_.c_str(), value.c_str(), 1);
    }

    ScopedVariable(const ScopedVariable&) = delete;
    ScopedVariable& operator=(const ScopedVariable&) = delete;

    ~ScopedVariable() {
        ::unsetenv(name_.c_str());
        if (before_) ::setenv(name_.c_str(), before_->c_str(), 1);
    }

private:
    std::string name_;
    std::optional<std::string> before_;
};

inline std::size_t devices_used(const LaunchReport& report) {
    return static_cast<std::size_t>(
        std::ranges::count_if(report.devices, [](const DeviceWork& work) { return work.work_items > 0; }));
}

}  // namespace chorus::test
