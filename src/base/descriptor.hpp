/// Owns a file descriptor, which may be the -1 of a failed call.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <string_view>

namespace chorus {

class Descriptor {
public:
    explicit Descriptor(int number) : number_(number) {}
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor() { close(); }

    int get() const { return number_; }
    explicit operator bool() const { return number_ >= 0; }

    void close() {
        if (number_ >= 0) ::close(number_);
        number_ = -1;
    }

    bool write_all(std::string_view data) const {
        while (!data.empty()) {
            const ssize_t written = ::write(number_, data.data(), data.size());
            if (written < 0 && errno != EINTR) return false;
            if (written > 0) data.remove_prefix(static_cast<std::size_t>(written));
        }
        return true;
    }

private:
    int number_;
};

}  // namespace chorus
