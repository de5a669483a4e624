/// A new folder under TMPDIR, which the destructor removes with all that it holds.
#pragma once

#include "base/error.hpp"
#include "base/files.hpp"

#include <cstdlib>
#include <system_error>

namespace chorus {

class TemporaryFolder {
public:
    explicit TemporaryFolder(const std::string& prefix) {
        const std::string parent = environment("TMPDIR").value_or("/tmp");
        std::string pattern = std::filesystem::absolute(parent) / (prefix + "XXXXXX");
        if (::mkdtemp(pattern.data()) == nullptr)
            fail("cannot make a folder in {}: {}", parent, std::generic_category().message(errno));
        path_ = pattern;
    }
    TemporaryFolder(const TemporaryFolder&) = delete;
    TemporaryFolder& operator=(const TemporaryFolder&) = delete;
    ~TemporaryFolder() {
        std::error_code ignored;
        std::filesystem::remove_all(path_, ignored);
    }

    const std::filesystem::path& path() const { return path_; }

private:
    std::filesystem::path path_;
};

}  // namespace chorus
