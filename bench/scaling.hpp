#pragma once

#include "job.hpp"

namespace chorus::bench {

/// Times jobs whose data stays on the devices, on the first 1 to N devices, beside hand-written OpenCL.
/// `flags` are Chorus's options as they were given.
/// That takes minutes on a card, so `say` gets each result in words as soon as it is known.
Json measure_scaling(const Request& request, const std::vector<std::string>& flags,
                     const std::function<void(const std::string&)>& say);

}  // namespace chorus::bench
