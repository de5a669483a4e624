#include "runtime/comparison.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace chorus {
namespace {

using Field = Parameter::Field;

/// One number in a buffer.
struct Number {
    Bytes position;
    const Field& field;
    std::uint64_t lane;

    bool is_floating() const { return field.scalar == Parameter::Scalar::floating; }

    std::uint64_t bits_in(std::span<const std::byte> bytes) const {
        std::uint64_t bits = 0;
        std::memcpy(&bits, &bytes[position], std::min<Bytes>(field.size, sizeof bits));
        return bits;
    }

    double real_in(std::span<const std::byte> bytes) const {
        const std::uint64_t bits = bits_in(bytes);
        if (field.size == sizeof(double)) return std::bit_cast<double>(bits);
        if (field.size == sizeof(float)) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
        const auto exponent = static_cast<int>(bits >> 10U & 31U);
        const double fraction = real(bits & 1023U);
        const double special = fraction == 0 ? HUGE_VAL : NAN;
        const double size =
            exponent == 31 ? special
                           : std::ldexp(fraction + (exponent == 0 ? 0 : 1024), std::max(exponent, 1) - 25);
        return bits >> 15U != 0 ? -size : size;
    }

    std::string text_in(std::span<const std::byte> bytes) const {
        if (is_floating())
            return fmt::format("{:.{}g}", real_in(bytes), field.size == sizeof(double) ? 17 : 9);
        const auto spare = static_cast<unsigned>(64 - 8 * std::min<Bytes>(field.size, 8));
        const bool is_signed = field.scalar == Parameter::Scalar::signed_integer;
        return is_signed ? std::to_string(static_cast<std::int64_t>(bits_in(bytes) << spare) >> spare)
                         : std::to_string(bits_in(bytes));
    }
};

Bytes element_size(const Parameter& parameter) {
    return parameter.fields.empty() ? 1 : parameter.size;
}

/// Visits the numbers that lie wholly in `where`, in order, until `visit` returns false.
template <class Visit>
void for_each_number(const Parameter& parameter, const ByteSet& where, Visit visit) {
    const Field one_byte{.name = {}, .size = 1};
    const std::span fields = parameter.fields.empty() ? std::span(&one_byte, 1) : std::span(parameter.fields);
    const Bytes size = element_size(parameter);
    for (const ByteRange range : where) {
        for (Bytes element = round_down(range.begin, size); element < range.end; element += size) {
            for (const Field& field : fields) {
                for (std::uint64_t lane = 0; lane < field.count; ++lane) {
                    const Bytes position = element + field.offset + lane * field.size;
                    if (range.contains({position, position + field.size}) &&
                        !visit(Number{position, field, lane}))
                        return;
                }
            }
        }
    }
}

double tolerance_for(Bytes size) {
    if (size == sizeof(double)) return 1e-10;
    return size == sizeof(float) ? 1e-4 : 1e-2;
}

}  // namespace

std::optional<Difference> first_difference(const Parameter& parameter, std::span<const std::byte> found,
                                           std::span<const std::byte> expected, const ByteSet& where) {
    const auto same_bytes = [&](ByteRange range) {
        return std::memcmp(&found[range.begin], &expected[range.begin], range.size()) == 0;
    };
    if (std::all_of(where.begin(), where.end(), same_bytes)) return std::nullopt;

    // A sum that cancels is only as accurate as its terms, so the tolerance also scales with a typical value.
    // That value is the geometric mean, which a few huge sentinels do not sway.
    double logarithms = 0;
    double counted = 0;
    for_each_number(parameter, where, [&](const Number& number) {
        const double value = number.is_floating() ? number.real_in(expected) : 0;
        if (std::isnormal(value)) {
            logarithms += std::log(std::abs(value));
            ++counted;
        }
        return true;
    });
    const double typical = counted == 0 ? 0 : std::min(std::exp(logarithms / counted), 1e12);

    std::optional<Difference> result;
    for_each_number(parameter, where, [&](const Number& number) {
        if (number.bits_in(found) == number.bits_in(expected)) return true;
        if (number.is_floating()) {
            const double a = number.real_in(found);
            const double b = number.real_in(expected);
            if (std::isnan(a) && std::isnan(b)) return true;
            if (std::isfinite(b) &&
                std::abs(a - b) <= tolerance_for(number.field.size) * (std::abs(b) + typical))
                return true;
        }
        result = {fmt::format("{}{}{}", number.position / element_size(parameter), number.field.name,
                              number.field.count > 1 ? fmt::format("[{}]", number.lane) : ""),
                  number.text_in(found), number.text_in(expected)};
        return false;
    });
    return result;
}

void poison(const Parameter& parameter, std::span<std::byte> bytes, const ByteSet& where) {
    for_each_number(parameter, where, [&](const Number& number) {
        const Bytes size = std::min<Bytes>(number.field.size, sizeof(std::uint64_t));
        const std::uint64_t narrow_one = size == sizeof(float) ? std::bit_cast<std::uint32_t>(1.0F) : 0x3C00;
        const std::uint64_t real_one =
            size == sizeof(double) ? std::bit_cast<std::uint64_t>(1.0) : narrow_one;
        const std::uint64_t one = number.is_floating() ? real_one : 1;
        const bool is_zero =
            number.is_floating() ? std::abs(number.real_in(bytes)) < 0.5 : number.bits_in(bytes) == 0;
        const std::uint64_t bits = is_zero ? one : 0;
        std::memcpy(&bytes[number.position], &bits, size);
        return true;
    });
}

}  // namespace chorus
