#include "trace/trace_file.hpp"

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/log.hpp"
#include "base/text.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

namespace chorus::trace {
namespace {

constexpr std::string_view signature = R"({"otherData":{"chorus_trace":)";
constexpr std::string_view event_start = ",\n{";
constexpr std::string_view closing = "\n]}\n";
constexpr Bytes longest_event = mebibyte;

/// The file's header. Its length is fixed, so that the count of runtimes can be rewritten in place. It ends
/// with a dummy event, so that every real event can start with a comma.
std::string opening(unsigned runtimes) {
    return fmt::format(R"({}{},"runtimes":{:<10}}},"displayTimeUnit":"ms","traceEvents":[)"
                       "\n"
                       R"({{"ph":"M","pid":0,"name":"chorus_trace","args":{{}}}})",
                       signature, format_version, runtimes);
}

/// The offsets of two byte-range locks. They are open file description locks, so they end with the process.
enum LockByte : off_t { in_use, writing };

/// False only if another open file holds the lock. Always true on a file system without locks.
bool set_lock(const Descriptor& file, LockByte byte, short type, int command = F_OFD_SETLKW) {
    struct flock lock {};
    lock.l_type = type;
    lock.l_start = byte;
    lock.l_len = 1;
    while (::fcntl(file.get(), command, &lock) != 0) {
        if (errno != EINTR) return errno != EAGAIN && errno != EACCES;
    }
    return true;
}

class WriteLock {
public:
    explicit WriteLock(const Descriptor& file) : file_(file) { set_lock(file_, writing, F_WRLCK); }
    WriteLock(const WriteLock&) = delete;
    WriteLock& operator=(const WriteLock&) = delete;
    ~WriteLock() { set_lock(file_, writing, F_UNLCK); }

private:
    const Descriptor& file_;
};

}  // namespace

std::shared_ptr<TraceFile> TraceFile::open(const std::filesystem::path& path) {
    static constinit std::mutex mutex;
    static auto& files = *new std::vector<std::shared_ptr<TraceFile>>;  // a runtime may outlive any static
    const std::lock_guard lock(mutex);
    std::erase_if(files, [](const auto& file) { return !file->is_at(file->path_); });
    const auto known = std::ranges::find_if(files, [&](const auto& file) { return file->is_at(path); });
    return known != files.end() ? *known : files.emplace_back(std::make_shared<TraceFile>(path));
}

TraceFile::TraceFile(const std::filesystem::path& path, Bytes limit)
    : path_(std::filesystem::absolute(path)),
      limit_(limit),
      file_(::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
    if (!file_) fail_to_write();
    if (!std::filesystem::is_regular_file(path_)) fail("the trace {} must be a plain file", path.string());

    const WriteLock file_lock(file_);
    const bool is_trace = read(0, signature.size()) == signature;
    if (!is_trace && holds_something_else(path_, {".json"}))
        fail("{} is no trace, so it is not replaced by one. Name a new file, or a .json", path.string());
    const bool is_alone = set_lock(file_, in_use, F_WRLCK, F_OFD_SETLK);
    set_lock(file_, in_use, F_RDLCK);
    if (!is_alone && is_trace) return;
    if (::ftruncate(file_.get(), 0) != 0 || !write(0, opening(0).append(closing))) fail_to_write();
}

void TraceFile::fail_to_write() const {
    fail("cannot write the trace {}: {}", path_.string(), std::generic_category().message(errno));
}

bool TraceFile::is_at(const std::filesystem::path& path) const {
    struct stat own {};
    struct stat other {};
    return ::fstat(file_.get(), &own) == 0 && ::stat(path.c_str(), &other) == 0 && own.st_size > 0 &&
           own.st_dev == other.st_dev && own.st_ino == other.st_ino;
}

Bytes TraceFile::size() const {
    return static_cast<Bytes>(std::max<off_t>(::lseek(file_.get(), 0, SEEK_END), 0));
}

std::string TraceFile::read(Bytes offset, Bytes size) const {
    std::string text(size, '\0');
    const ssize_t count = ::pread(file_.get(), text.data(), size, static_cast<off_t>(offset));
    text.resize(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    return text;
}

bool TraceFile::write(Bytes offset, std::string_view text) const {
    return ::lseek(file_.get(), static_cast<off_t>(offset), SEEK_SET) >= 0 && file_.write_all(text);
}

/// A process that was killed while it wrote has left part of an event, which is dropped.
Bytes TraceFile::end_of_events() const {
    const Bytes end = size();
    if (end >= closing.size() && read(end - closing.size(), closing.size()) == closing)
        return end - closing.size();
    const Bytes from = saturating_subtract(end, longest_event);
    const std::size_t last = read(from, end - from).rfind(event_start);
    const Bytes whole = last == std::string::npos ? opening(0).size() : from + last;
    return ::ftruncate(file_.get(), static_cast<off_t>(whole)) == 0 ? whole : end;
}

unsigned TraceFile::enrol(unsigned count) {
    const std::lock_guard lock(mutex_);
    const WriteLock file_lock(file_);
    constexpr std::string_view key = "\"runtimes\":";
    const std::string field = read(opening(0).find(key) + key.size(), 10);
    const unsigned runtimes = parse_number<unsigned>(trim(field)).value_or(0);
    write(0, opening(runtimes + count));
    return runtimes + 1;
}

void TraceFile::append(std::string_view events) {
    const std::lock_guard lock(mutex_);
    if (given_up_) return;
    const WriteLock file_lock(file_);
    const Bytes end = end_of_events();
    const bool fits = end + events.size() + closing.size() <= limit_;
    if (fits && write(end, events) && write(end + events.size(), closing)) return;

    given_up_ = true;
    Log::write(fmt::format(
        "the trace {} ends here: {}", path_.string(),
        fits ? std::generic_category().message(errno) : "it is at its limit of " + format_bytes(limit_)));
    if (::ftruncate(file_.get(), static_cast<off_t>(end)) == 0) write(end, closing);
}

}  // namespace chorus::trace
