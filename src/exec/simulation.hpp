/// Lets the tests run the real engine on a virtual clock. A simulated engine has no threads, and makes
/// progress only while a caller waits, so it is deterministic.
#pragma once

#include "providers/command.hpp"

namespace chorus {

class Simulation {
public:
    virtual ~Simulation() = default;

    virtual Seconds now() const = 0;
    virtual void wake_at(Seconds time) = 0;
    /// Jumps to the next time that was asked for. False if there is none.
    virtual bool advance() = 0;

    /// Holds back the completion of the host's work on `size` bytes for `take_due`, or returns false.
    virtual bool delay(Completion& completion, Bytes size) = 0;
    virtual std::optional<Completion> take_due() = 0;
};

}  // namespace chorus
