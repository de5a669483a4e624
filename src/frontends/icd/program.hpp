/// cl_program: source, compiled objects or an executable, and the steps that lead from one to the next.
#pragma once

#include "frontends/icd/binary.hpp"
#include "frontends/icd/context.hpp"
#include "runtime/tiered_program.hpp"

#include <atomic>

namespace chorus::icd {

class Program : public Object<Program, cl_program, CL_INVALID_PROGRAM> {
public:
    /// The outcome of the last build, compilation or link.
    struct Build {
        cl_build_status status = CL_BUILD_NONE;
        std::string options;
        std::string log;
        Contents contents;
        std::shared_ptr<detail::TieredProgram> executable;
    };
    using Headers = std::map<std::string, std::string>;  ///< By the name that includes them.

    Program(std::shared_ptr<Context> owner, std::optional<std::string> text, Contents contents);

    // Each returns its status, and leaves a log.
    cl_int build(const std::string& options);
    cl_int compile(const std::string& options, const Headers& headers);
    cl_int link(const std::string& options);

    std::shared_ptr<const Build> last_build() const;
    bool describes_arguments() const;
    /// Refuses unless the last build or link made an executable.
    std::shared_ptr<detail::TieredProgram> executable() const;

    const std::shared_ptr<Context> context;
    const std::optional<std::string> source;  ///< None if it came from a binary or a link.
    std::atomic<unsigned> kernel_count = 0;
    std::atomic<bool> had_options = false;  ///< Whether the last clBuildProgram got an option string.

private:
    /// The statuses to report for bad options, and for bad source.
    struct ErrorCodes {
        cl_int options;
        cl_int source;
    };

    cl_int attempt(const std::string& options, ErrorCodes codes, const std::function<void(Build&)>& make);
    Source unit_of_source(const std::string& options) const;

    mutable std::mutex mutex_;
    std::shared_ptr<const Build> build_;
};

}  // namespace chorus::icd
