/// An OpenCL driver that is PoCL, except that a chosen call goes wrong. It has two platforms: on one the
/// device is the CPU that it is, and on the other it passes for a card, so that Chorus pins memory and uses
/// three queues.
#pragma once

#include <cstdint>

#pragma GCC visibility push(default)

namespace chorus::test::faulty {

enum class Fault : std::uint8_t {
    fails,   ///< It returns an error and does nothing. Asked about an event, it says that the command failed.
    blocks,  ///< It takes 20 ms longer.
    hangs,   ///< It waits for `release`.
};

/// The fault strikes at this call from now on, counting from 1. All calls count that allocate for, start or
/// watch a command, but pinning never hangs.
void arm(Fault fault, std::uint64_t call);

/// The next call of clEnqueueWriteBuffer fails.
void refuse_an_upload();

/// From now on, one start stamp in so many is 5 s early. 0 ends that.
void misdate_stamps(unsigned one_in);

/// What the driver has been asked for since the last call.
struct Requests {
    std::uint64_t first_launch_items = 0;
    unsigned binaries = 0;
};
Requests take_requests();

/// Disarms, and lets a call that hangs go on. False if the fault had not struck.
bool release();

}  // namespace chorus::test::faulty

#pragma GCC visibility pop
