#pragma once

#include <chorus/export.hpp>

#include <stdexcept>

namespace chorus {

/// Everything that Chorus throws. The message names the cause.
class CHORUS_API Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// No device could build a program. The message holds the compiler's log.
class CHORUS_API BuildError : public Error {
public:
    using Error::Error;
};

}  // namespace chorus
