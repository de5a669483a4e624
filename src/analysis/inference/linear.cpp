#include "analysis/inference/linear.hpp"

#include <numeric>

namespace chorus::inference {
namespace {

constexpr std::int64_t largest_factor = std::int64_t{1} << 48U;
constexpr Wide largest_constant = Wide{1} << 70U;
constexpr std::size_t most_terms = 24;

}  // namespace

Wide floor_divide(Wide value, std::int64_t divisor) {
    if (divisor == 1) return value;
    const auto narrow = static_cast<std::int64_t>(value);  // dividing a Wide takes several times as long
    const Wide quotient = narrow == value ? narrow / divisor : value / divisor;
    return quotient * divisor > value ? quotient - 1 : quotient;
}

bool Linear::tame() const {
    return constant <= largest_constant && constant >= -largest_constant && terms.size() <= most_terms &&
           std::ranges::all_of(terms, [](Term term) {
               return term.factor <= largest_factor && term.factor >= -largest_factor;
           });
}

std::int64_t Linear::factor_of(VariableId variable) const {
    const auto* const found = std::ranges::find(terms, variable, &Term::variable);
    return found == terms.end() ? 0 : found->factor;
}

bool Linear::shares_variables(const Linear& other) const {
    return std::ranges::any_of(terms, [&](Term term) { return other.factor_of(term.variable) != 0; });
}

std::int64_t Linear::grain() const {
    std::int64_t result = 0;
    for (const Term term : terms) {
        if (term.factor == 1 || term.factor == -1) return 1;
    }
    for (const Term term : terms) result = std::gcd(result, term.factor);
    return result;
}

std::optional<Linear> Linear::plus(const Linear& other, std::int64_t factor) const {
    std::optional<Linear> result;
    if (factor > largest_factor || factor < -largest_factor) return result;
    Linear& sum = result.emplace(Linear{constant + other.constant * factor});
    const auto* mine = terms.begin();
    for (const Term theirs : other.terms) {
        for (; mine != terms.end() && mine->variable < theirs.variable; ++mine) sum.terms.push_back(*mine);
        Wide total = Wide{theirs.factor} * factor;
        if (mine != terms.end() && mine->variable == theirs.variable) total += (mine++)->factor;
        if (total > largest_factor || total < -largest_factor) return std::nullopt;
        if (total != 0) sum.terms.push_back({theirs.variable, static_cast<std::int64_t>(total)});
    }
    for (; mine != terms.end(); ++mine) sum.terms.push_back(*mine);
    if (!sum.tame()) result.reset();
    return result;
}

Linear Linear::divided(std::int64_t divisor) const {
    Linear result{floor_divide(constant, divisor), terms};
    for (Term& term : result.terms) term.factor /= divisor;
    return result;
}

Linear Linear::without(VariableId variable) const {
    Linear result{constant};
    for (const Term term : terms) {
        if (term.variable != variable) result.terms.push_back(term);
    }
    return result;
}

Fact Fact::that(const Linear& value, Bounds bounds) {
    const std::int64_t grain = value.grain();
    Fact fact{{0, value.terms}, {}};
    if (bounds.least != -Bounds::infinity)
        fact.bounds.least = -floor_divide(value.constant - bounds.least, grain);
    if (bounds.most != Bounds::infinity) fact.bounds.most = floor_divide(bounds.most - value.constant, grain);
    if (grain > 1) fact.sum = fact.sum.divided(grain);
    if (value.terms.front().factor < 0) {
        for (Term& term : fact.sum.terms) term.factor = -term.factor;
        fact.bounds = fact.bounds * -1;
    }
    return fact;
}

std::int64_t Fact::multiple_in(const Linear& value, Term pivot) {
    const std::int64_t factor = value.factor_of(pivot.variable);
    if (pivot.factor == 1 || factor == 0) return factor;
    return factor % pivot.factor == 0 ? factor / pivot.factor : 0;
}

}  // namespace chorus::inference
