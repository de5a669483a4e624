#pragma once

#include "footage.hpp"

namespace chorus::bench {

/// Adds "naive": one frame at a time on the first device, with blocking calls on pageable memory. Adds
/// "hand_tuned": the first device and its twins take frames in turn, each with pinned memory, three queues
/// and the best of several depths and local sizes. A CPU works in place.
void add_frame_baselines(Contest& contest, const Options& options, const Footage& footage);

/// The time for a frame to go up while another comes down, with nothing else to do, at the best of several
/// tries. None unless the first device is a card.
std::optional<Seconds> two_way_link_seconds(const Options& options, Bytes frame);

}  // namespace chorus::bench
