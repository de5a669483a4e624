/// Linear expressions over integer variables: the language in which addresses and conditions are compared.
#pragma once

#include "analysis/sweep.hpp"
#include "base/small_vector.hpp"

#include <optional>

namespace chorus::inference {

/// The integers from `least` to `most`, both included.
struct Bounds {
    static constexpr Wide infinity = Wide{1} << 124U;

    Wide least = -infinity;
    Wide most = infinity;

    static Bounds exactly(Wide value) { return {value, value}; }
    static Bounds of_signed(unsigned bits) { return {-(Wide{1} << (bits - 1)), (Wide{1} << (bits - 1)) - 1}; }
    static Bounds of_unsigned(unsigned bits) { return {0, (Wide{1} << bits) - 1}; }

    bool empty() const { return least > most; }
    Wide span() const { return most - least; }
    bool contains(Bounds other) const { return least <= other.least && other.most <= most; }
    Bounds hull(Bounds other) const { return {std::min(least, other.least), std::max(most, other.most)}; }
    Bounds operator&(Bounds other) const {
        return {std::max(least, other.least), std::min(most, other.most)};
    }
    Bounds operator+(Bounds other) const { return {least + other.least, most + other.most}; }
    Bounds operator*(std::int64_t factor) const {
        return factor >= 0 ? Bounds{least * factor, most * factor} : Bounds{most * factor, least * factor};
    }

    bool operator==(const Bounds&) const = default;
};

/// Rounds down. `divisor` must be positive.
Wide floor_divide(Wide value, std::int64_t divisor);

using VariableId = std::uint32_t;

struct Term {
    VariableId variable;
    std::int64_t factor;

    bool operator==(const Term&) const = default;
};

/// A constant plus a sum of terms, sorted by variable. Variables have 64 bits. A `tame` expression has so few
/// and so small terms that its bounds, and those of a sum of a few such, fit a Wide.
struct Linear {
    Wide constant = 0;
    SmallVector<Term, 6> terms{};

    static Linear of(VariableId variable, std::int64_t factor = 1) { return {0, {{variable, factor}}}; }

    bool is_constant() const { return terms.empty(); }
    bool tame() const;
    std::int64_t factor_of(VariableId variable) const;
    bool shares_variables(const Linear& other) const;

    /// The greatest common divisor of the factors. 0 for a constant.
    std::int64_t grain() const;

    /// `*this + factor * other`. None where that is not tame.
    std::optional<Linear> plus(const Linear& other, std::int64_t factor = 1) const;

    /// `divisor` must divide the factors. The constant is rounded down.
    Linear divided(std::int64_t divisor) const;
    Linear without(VariableId variable) const;

    bool operator==(const Linear&) const = default;
};

/// Bounds on a sum of terms. The sum has no constant, a grain of 1, and a positive first factor.
struct Fact {
    Linear sum;
    Bounds bounds;

    /// The fact that `value`, which must not be constant, lies within `bounds`.
    static Fact that(const Linear& value, Bounds bounds);

    /// `value`'s factor for the variable of `pivot`, divided by the pivot's own. 0 if that is not whole.
    static std::int64_t multiple_in(const Linear& value, Term pivot);
};

}  // namespace chorus::inference
