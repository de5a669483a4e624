/// What the analyzer reports about each kernel of a source, and the hidden parameter that it adds to them.
#pragma once

#include "analysis/access_program.hpp"
#include "base/units.hpp"

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace chorus {

/// A kernel's parameter as its author wrote it.
struct Parameter {
    enum class Kind : std::uint8_t { value, global, constant, local, image, sampler, opaque };
    enum class Scalar : std::uint8_t { signed_integer, unsigned_integer, floating, record, unknown };

    /// Consecutive numbers of one type in a struct.
    struct Field {
        std::string name;  ///< Such as ".position.x".
        Bytes offset = 0;
        Bytes size = 0;  ///< Of each number.
        std::uint64_t count = 1;
        Scalar scalar = Scalar::unknown;
    };

    std::string name;
    std::string type_name;
    Kind kind = Kind::value;

    // These describe the value, or what the pointer points to.
    Scalar scalar = Scalar::unknown;
    Bytes size = 0;             ///< 0 where unknown.
    Bytes scalar_size = 0;      ///< Of one component of a vector.
    bool is_const = false;      ///< For an image: it is `read_only`.
    std::string image_type;     ///< Such as "image2d_t", with typedefs resolved.
    std::vector<Field> fields;  ///< All but the padding. Empty where unknown.

    bool is_buffer() const { return kind == Kind::global || kind == Kind::constant; }
};

/// Begins the names of Chorus's own kernels, whose footprints it knows without an analysis.
inline constexpr std::string_view helper_prefix = "__chorus_";

/// What the analyzer found in one kernel and in all that it calls.
struct KernelSummary {
    std::string name;
    std::vector<Parameter> parameters;
    std::array<std::uint64_t, 3> required_local{};  ///< Zeros without `reqd_work_group_size`.
    bool observes_groups = true;                    ///< Its result may depend on the local size.
    bool shares_in_groups = true;                   ///< The work-items of a group may exchange data.
    bool may_rely_on_warps = true;                  ///< They may do so with no barrier in between.
    std::string asks_of_launch;  ///< A function it calls whose result depends on the launch's bounds.
    bool uses_fp64 = false;
    bool uses_sub_groups = false;
    bool prints = false;
    /// Each build has its own program-scope variables, so a kernel that may use them keeps to one build.
    bool uses_program_variables = false;
    Bytes alignment = 128;     ///< The strictest that any of its accesses to a buffer assumes.
    std::string whole_reason;  ///< Empty if nothing in the source forbids splitting.

    AccessProgram accesses;
    std::string unread_reason;  ///< Why `accesses` is not complete.

    bool is_rewritten = true;  ///< False if it reaches a function that the rewritten text leaves out.
    std::string code_digest;   ///< Of all the code that it reaches. Empty if the source was not analysed.

    bool is_stateful() const { return prints || uses_program_variables; }
};

}  // namespace chorus
