/// A distinct type for each kind of id, so that the compiler refuses a device's number where a memory's is
/// meant. Each converts to and from a plain integer, since ids index tables, but never to another kind.
#pragma once

#include <fmt/format.h>

#include <concepts>
#include <cstdint>

namespace chorus {

template <class Kind>
class Id {
public:
    constexpr Id() = default;
    constexpr Id(std::uint32_t value) : value_(value) {}
    constexpr explicit Id(std::integral auto value) : value_(static_cast<std::uint32_t>(value)) {}
    template <class Other>
    Id(Id<Other>) = delete;
    template <class Other>
        requires(!std::same_as<Other, Kind>)
    bool operator==(Id<Other>) const = delete;

    constexpr operator std::uint32_t() const { return value_; }
    constexpr Id& operator++() { return *this = value_ + 1; }

private:
    std::uint32_t value_ = 0;
};

using DeviceId = Id<struct DeviceKind>;
using MemoryId = Id<struct MemoryKind>;
using BufferId = Id<struct BufferKind>;
using BlockId = Id<struct BlockKind>;  ///< An allocation, numbered within its memory.
using Rank = Id<struct RankKind>;      ///< A process of a cluster.
/// Host memory that one driver has pinned is pageable to the others. Memories of one domain share a driver.
using PinningDomain = Id<struct PinningDomainKind>;

/// Stands for the host where a step names the device that carries it out.
inline constexpr DeviceId the_host = UINT32_MAX;
inline constexpr MemoryId host_memory = 0;
inline constexpr BlockId no_block = UINT32_MAX;

}  // namespace chorus

template <class Kind>
struct fmt::formatter<chorus::Id<Kind>> : formatter<std::uint32_t> {};
