/// YUV4MPEG2, the plain video format that ffmpeg calls yuv4mpegpipe: a line of text, then frames that are
/// each a line of text and the planes' bytes. The name "-" stands for standard input or output.
#pragma once

#include "support/codec.hpp"

#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace example {

inline constexpr std::size_t longest_y4m_line = 4096;
inline constexpr int longest_y4m_side = 32768;

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

/// Every method throws an error that names the file and what is wrong with it.
class Y4mReader {
public:
    explicit Y4mReader(const std::string& path);

    const std::string& header() const { return header_; }
    const std::vector<PlaneSize>& planes() const { return planes_; }

    /// The line that opens the next frame, or none at the end. Follow with `read` for each plane.
    std::optional<std::string> next_frame();
    void read(std::span<std::uint8_t> plane);

    /// The part that has been read. None for a pipe.
    std::optional<double> progress() const;
    bool is_at(const std::string& path) const;

private:
    [[noreturn]] void refuse(std::string_view why) const;
    std::optional<std::string> line_starting(std::string_view word, std::string_view otherwise);
    void parse_header();

    std::string name_;
    File file_;
    std::string header_;
    std::vector<PlaneSize> planes_;
};

class Y4mWriter {
public:
    Y4mWriter(const std::string& path, std::string_view header);

    void write_line(std::string_view line);
    void write(std::span<const std::uint8_t> bytes);
    void flush();

private:
    void check(bool succeeded) const;

    std::string name_;
    File file_;
};

}  // namespace example
