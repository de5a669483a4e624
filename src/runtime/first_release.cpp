/// Serves programs that were linked against the first release, whose `Options` ended before `named`. Each
/// function here has the symbol that one of that release's had.
#include "chorus/backend.hpp"

#include <memory>

// NOLINTBEGIN(misc-use-internal-linkage): the symbols are exported
namespace chorus::first_release {

struct Options {
    std::string devices;
    unsigned clone;
    bool zero_copy;
    Split split;
    std::vector<double> shares;
    bool reproducible;
    std::size_t memory_limit, piece_size;
    unsigned copy_threads;
    bool overlap, cache;
    std::string cache_dir;
    bool verbose, verify;
    double slice_time, deadline;
    bool keep_host_copy;
    std::string trace;
    bool cluster;
    std::optional<int> communicator;
};

namespace {

template <class To>
To convert(const auto& o) {
    return {o.devices,      o.clone,          o.zero_copy,  o.split,        o.shares,
            o.reproducible, o.memory_limit,   o.piece_size, o.copy_threads, o.overlap,
            o.cache,        o.cache_dir,      o.verbose,    o.verify,       o.slice_time,
            o.deadline,     o.keep_host_copy, o.trace,      o.cluster,      o.communicator};
}

}  // namespace

using Backends = std::vector<std::shared_ptr<detail::Backend>>;

struct OnBackends : detail::BackendRuntime {
    OnBackends(Backends backends, const chorus::Options& options)
        : BackendRuntime(std::move(backends), options) {}
};

// A constructor has two symbols: C1 makes a complete object, and C2 a base of one.
#define CHORUS_RUNTIME(kind) "_ZN6chorus7Runtime" kind "ERKNS_7OptionsE"
#define CHORUS_ON_BACKENDS(kind)                            \
    "_ZN6chorus6detail14BackendRuntime" kind                \
    "ESt6vectorISt10shared_ptrINS0_7BackendEESaIS5_EERKNS_" \
    "7OptionsE"

CHORUS_API Options from_environment() __asm__("_ZN6chorus7Options16from_environmentEv");
CHORUS_API Options from_command_line(int& argc,
                                     char** argv) __asm__("_ZN6chorus7Options17from_command_lineERiPPc");
CHORUS_API std::string help() __asm__("_ZN6chorus7Options4helpB5cxx11Ev");
CHORUS_API void make(Runtime* self, const Options& options) __asm__(CHORUS_RUNTIME("C1"));
CHORUS_API void make(OnBackends* self, Backends backends,
                     const Options& options) __asm__(CHORUS_ON_BACKENDS("C1"));
[[gnu::alias(CHORUS_RUNTIME("C1"))]] CHORUS_API void make_base(Runtime*,
                                                               const Options&) __asm__(CHORUS_RUNTIME("C2"));
[[gnu::alias(CHORUS_ON_BACKENDS("C1"))]] CHORUS_API void make_base(
    OnBackends*, Backends, const Options&) __asm__(CHORUS_ON_BACKENDS("C2"));

Options from_environment() {
    return convert<Options>(chorus::Options::from_environment());
}

Options from_command_line(int& argc, char** argv) {
    return convert<Options>(chorus::Options::from_command_line(argc, argv));
}

std::string help() {
    return chorus::Options::help();
}

void make(Runtime* self, const Options& options) {
    std::construct_at(self, convert<chorus::Options>(options));
}

void make(OnBackends* self, Backends backends, const Options& options) {
    std::construct_at(self, std::move(backends), convert<chorus::Options>(options));
}

}  // namespace chorus::first_release
// NOLINTEND(misc-use-internal-linkage)
