/// Runtimes on this machine's real drivers. CHORUS_DEVICES chooses among them, as for any program.
#pragma once

#include "support/checks.hpp"

#include <chorus/chorus.hpp>

#include <numeric>

namespace chorus::test {

/// Every launch that can be is split, over clones that share no memory.
inline Options apart(unsigned clones = 3) {
    Options options = Options::from_environment();
    options.clone = clones;
    options.split = Split::always;
    return options;
}

/// Shared by many tests, since opening a card is slow.
inline const Runtime& clones() {
    static const Runtime* const runtime = new Runtime(apart());
    return *runtime;
}

/// The CPU works in place, beside any card.
inline const Runtime& in_place() {
    static const Runtime* const runtime = [] {
        Options options = apart(1);
        options.devices += ",cpu/2";
        return new Runtime(options);
    }();
    return *runtime;
}

inline Kernel kernel_of(const Runtime& runtime, std::string_view source,
                        const std::vector<std::string>& options = {}) {
    return runtime.build(source, options).kernel("k");
}

/// The language in which this PoCL has variables at program scope.
inline std::string version_with_variables(const DeviceInfo& cpu) {
    return cpu.driver.starts_with("3.") ? "CL2.0" : "CL3.0";
}

/// The bytes that have entered or left any device.
inline std::uint64_t bytes_moved(const LaunchReport& report) {
    return std::accumulate(
        report.devices.begin(), report.devices.end(), std::uint64_t{0},
        [](std::uint64_t sum, const DeviceWork& work) { return sum + work.bytes_in + work.bytes_out; });
}

/// Equal shares on devices with memories of their own, so that bytes can be counted.
inline const Runtime& equal_clones() {
    static const Runtime* const runtime = [] {
        Options options = apart();
        options.shares.assign(options.clone, 1);
        return new Runtime(options);
    }();
    return *runtime;
}

template <class T>
std::vector<T> counting(std::size_t count) {
    std::vector<T> values(count);
    std::iota(values.begin(), values.end(), T{});
    return values;
}

template <class T>
std::vector<std::remove_const_t<T>> contents(const Buffer<T>& buffer) {
    const auto elements = buffer.read();
    return {elements.begin(), elements.end()};
}

}  // namespace chorus::test
