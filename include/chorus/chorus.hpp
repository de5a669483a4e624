/// Chorus runs one OpenCL kernel on every device at once. This header brings in the whole API.
#pragma once

#include <chorus/buffer.hpp>
#include <chorus/error.hpp>
#include <chorus/footprint.hpp>
#include <chorus/image.hpp>
#include <chorus/kernel.hpp>
#include <chorus/launch.hpp>
#include <chorus/long_job.hpp>
#include <chorus/options.hpp>
#include <chorus/reduce.hpp>
#include <chorus/runtime.hpp>
#include <chorus/stream.hpp>
