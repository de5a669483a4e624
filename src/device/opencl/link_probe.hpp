#pragma once

#include "device/opencl/context.hpp"

namespace chorus::opencl {

/// Times a few small commands and a large copy each way. It takes a few milliseconds.
Link measure_link(const Context& context);

}  // namespace chorus::opencl
