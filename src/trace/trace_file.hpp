#pragma once

#include "base/descriptor.hpp"
#include "trace/record.hpp"

#include <filesystem>
#include <memory>
#include <mutex>

namespace chorus::trace {

/// Where a recorder's events go. Safe from several threads.
class Sink {
public:
    virtual ~Sink() = default;

    /// The first of `count` numbers that no runtime in the trace has as its `pid`.
    virtual unsigned enrol(unsigned count) = 0;

    /// Each event is a line of its own, and starts with the comma that ends the one before. Never throws.
    virtual void append(std::string_view events) = 0;
};

/// A trace on disk, which is whole JSON after every write. Whoever opens it while nobody else has it open
/// starts it afresh, and all others add to it: so the runtimes and processes of one run share one timeline.
class TraceFile final : public Sink {
public:
    /// It stays open until the process ends. Throws if it cannot be written, or holds something else.
    static std::shared_ptr<TraceFile> open(const std::filesystem::path& path);

    explicit TraceFile(const std::filesystem::path& path, Bytes limit = largest_trace);

    unsigned enrol(unsigned count) override;
    /// After a failure or at the limit, it says so once and writes no more.
    void append(std::string_view events) override;

private:
    [[noreturn]] void fail_to_write() const;
    std::string read(Bytes offset, Bytes size) const;
    bool write(Bytes offset, std::string_view text) const;
    Bytes size() const;
    Bytes end_of_events() const;
    bool is_at(const std::filesystem::path& path) const;

    const std::filesystem::path path_;
    const Bytes limit_;
    const Descriptor file_;
    std::mutex mutex_;
    bool given_up_ = false;
};

}  // namespace chorus::trace
