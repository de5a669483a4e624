/// Non-cryptographic hashes (XXH3), for cache keys and quick comparisons.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>

namespace chorus {

/// 128 bits in hexadecimal that identify a sequence of texts, their boundaries included.
std::string digest(std::initializer_list<std::string_view> parts);

/// A 64-bit hash of `bytes`, chained onto the earlier hash `seed`.
std::uint64_t mix(std::uint64_t seed, std::string_view bytes);

template <class Value>
    requires(std::has_unique_object_representations_v<Value> &&
             !std::is_convertible_v<Value, std::string_view>)
std::uint64_t mix(std::uint64_t seed, const Value& value) {
    return mix(seed, std::string_view(reinterpret_cast<const char*>(&value), sizeof value));
}

}  // namespace chorus
