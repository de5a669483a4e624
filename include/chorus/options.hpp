#pragma once

#include <chorus/export.hpp>

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace chorus {

enum class Split {
    automatic,  ///< Split where that is faster.
    always,     ///< Split whatever may be split, however small.
    never,      ///< Run each launch in one chunk on one device.
};

/// Each field is also a `CHORUS_*` variable and a flag; docs/options.md describes them.
///
/// The layout is final, so that linked programs keep working: a later option goes into `named`. The ABI tag
/// tells this layout from that of the first release, whose programs the library still serves.
struct CHORUS_API __attribute__((abi_tag("named"))) Options {
    std::string devices = "all";
    unsigned clone = 1;
    bool zero_copy = true;
    Split split = Split::automatic;
    std::vector<double> shares{};  ///< One weight per device fixes the split. Empty: adapt.
    bool reproducible = false;
    std::size_t memory_limit = 0;  ///< Bytes per device. 0: what the device has.
    std::size_t piece_size = 0;    ///< Bytes moved per pipelined chunk. 0: measured.
    unsigned copy_threads = 0;     ///< 0: chosen from the number of cores.
    bool overlap = true;
    bool cache = true;
    std::string cache_dir{};  ///< Empty: `chorus` in the user's cache folder.
    bool verbose = false;
    bool verify = false;
    double slice_time = 0.05;  ///< Seconds that a device is given to do at a time. 0: no bound.
    double deadline = 0;       ///< Seconds of silence after which a busy device is dropped. 0: never.
    bool keep_host_copy = false;
    std::string trace{};   ///< The file for a timeline of the run. Empty: none is kept.
    bool cluster = false;  ///< The runtime spans all ranks of an MPI job. See docs/clusters.md.
    /// `MPI_Comm_c2f` of the ranks that it spans instead. It implies `cluster`, and has no flag or variable.
    std::optional<int> communicator{};
    /// Any option by its flag's name and value, such as {"memory-limit", "2G"}. These override the fields.
    std::map<std::string, std::string> named{};

    /// The defaults, overridden by the `CHORUS_*` variables.
    static Options from_environment();

    /// The environment, overridden by Chorus's flags, which are removed from `argv`.
    /// Other arguments, and all after `--`, stay.
    static Options from_command_line(int& argc, char** argv);

    /// One line per flag, for a program's `--help`.
    static std::string help();
};

}  // namespace chorus
