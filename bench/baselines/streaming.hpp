/// Baselines for jobs that send rows to one device and get as many rows back.
#pragma once

#include "baselines/plain_opencl.hpp"
#include "contest.hpp"

#include <functional>

namespace chorus::bench {

struct StreamingJob {
    std::string file;
    std::vector<std::span<const std::byte>> inputs;  ///< All of the output's size.
    std::size_t width = 1;  ///< Work-items in a row. With 1, the range has one dimension.
    std::size_t rows = 0;
    std::size_t halo = 0;

    /// `buffers` holds the inputs and then the output.
    std::function<cl::Kernel(const Seat&, const cl::Program&, std::vector<cl::Buffer>& buffers)> make_kernel;
};

/// Adds "naive": blocking calls on pageable memory. Adds "hand_tuned": pinned memory and three queues, with
/// the best of several piece counts and local sizes. Both use the first device, which is a card if there is
/// one.
///
/// For a large vector on a card and a CPU, adds "hand_split" too: the CPU takes the best of several shares,
/// in place. It shows what the host's memory lets the two do together.
void add_streaming_baselines(Contest& contest, const Options& options, const StreamingJob& job);

}  // namespace chorus::bench
