/// The trace on disk, which is valid JSON after every write. The first process to open the file truncates it,
/// and others append while it is open, so all runtimes and processes of one run share one timeline.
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

    /// Reserves `count` consecutive `pid`s that no runtime in the trace has, and returns the first.
    virtual unsigned enrol(unsigned count) = 0;

    /// Each event is a line of its own, and starts with the comma that ends the one before. Never throws.
    virtual void append(std::string_view events) = 0;
};

class TraceFile final : public Sink {
public:
    /// The file stays open until the process ends. Throws if it cannot be written, or is not a trace.
    static std::shared_ptr<TraceFile> open(const std::filesystem::path& path);

    explicit TraceFile(const std::filesystem::path& path, Bytes limit = largest_trace);

    unsigned enrol(unsigned count) override;
    /// After a write error or at the size limit, warns once and writes no more.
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
