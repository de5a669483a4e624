#include "support/y4m.hpp"

#include <fmt/core.h>

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <sstream>
#include <system_error>

namespace example {
namespace {

/// How many pixels share a sample of colour, across and down. 0: there is no colour.
struct Sampling {
    std::string_view name;
    int across;
    int down;
};

constexpr std::array samplings{
    Sampling{"420", 2, 2}, Sampling{"420jpeg", 2, 2}, Sampling{"420mpeg2", 2, 2}, Sampling{"420paldv", 2, 2},
    Sampling{"411", 4, 1}, Sampling{"422", 2, 1},     Sampling{"444", 1, 1},      Sampling{"mono", 0, 0}};

File open_video(const std::string& path, const char* mode, std::FILE* standard) {
    if (path == "-") return {standard, std::fflush};
    return {std::fopen(path.c_str(), mode), std::fclose};
}

std::string last_error() {
    return std::generic_category().message(errno);
}

std::string printable(std::string text) {
    text.resize(std::min<std::size_t>(text.size(), 40));
    std::ranges::replace_if(
        text, [](char c) { return c < ' ' || c > '~'; }, '?');
    return text;
}

}  // namespace

Y4mReader::Y4mReader(const std::string& path)
    : name_(path == "-" ? "standard input" : path), file_(open_video(path, "rb", stdin)) {
    if (!file_) refuse(last_error());
    if (::isatty(::fileno(file_.get())) != 0) refuse("it is a terminal. Name a Y4M file, or pipe one in");
    const auto header =
        line_starting("YUV4MPEG2", "it is not a Y4M file. `ffmpeg -i FILE -f yuv4mpegpipe -` makes one");
    if (!header) refuse("it is empty");
    header_ = *header;
    parse_header();
}

void Y4mReader::refuse(std::string_view why) const {
    throw std::runtime_error(fmt::format("cannot read {}: {}", name_, why));
}

std::optional<std::string> Y4mReader::line_starting(std::string_view word, std::string_view otherwise) {
    std::string line;
    for (int next = 0; (next = std::fgetc(file_.get())) != '\n';) {
        if (next == EOF && std::ferror(file_.get()) != 0) refuse(last_error());
        if (next == EOF && line.empty()) return std::nullopt;
        if (next == EOF) refuse("it is cut off within a header");
        if (next == '\r')
            refuse(line.starts_with(word) ? "its line ends were changed as if it were text" : otherwise);
        if (line.size() <= word.size() && next != (line.size() < word.size() ? word[line.size()] : ' '))
            refuse(otherwise);
        if (line.size() == longest_y4m_line)
            refuse(fmt::format("a header is over the limit of {} bytes", longest_y4m_line));
        line += static_cast<char>(next);
    }
    if (!line.starts_with(word)) refuse(otherwise);
    return line;
}

void Y4mReader::parse_header() {
    PlaneSize size{};
    std::string colour = "420";
    std::istringstream fields(header_);
    for (std::string field; fields >> field;) {
        if (field[0] == 'C') colour = field.substr(1);
        if (field[0] != 'W' && field[0] != 'H') continue;
        int& side = field[0] == 'W' ? size.width : size.height;
        const char* const end = field.data() + field.size();
        const auto [stop, error] = std::from_chars(field.data() + 1, end, side);
        if (error != std::errc() || stop != end || side < 1 || side > longest_y4m_side)
            refuse(fmt::format("its header says '{}', but a side must be from 1 to {}", printable(field),
                               longest_y4m_side));
    }
    if (size.width == 0 || size.height == 0) refuse("its header lacks the width or the height");
    const auto* const sampling = std::ranges::find(samplings, colour, &Sampling::name);
    if (sampling == samplings.end()) {
        refuse(fmt::format(
            "its colour format is '{}', and only 8-bit 420, 411, 422, 444 and mono are supported. "
            "ffmpeg's `-pix_fmt yuv420p` converts it",
            printable(colour)));
    }
    planes_ = {size};
    if (sampling->across > 0)
        planes_.resize(3, {(size.width + sampling->across - 1) / sampling->across,
                           (size.height + sampling->down - 1) / sampling->down});
}

std::optional<std::string> Y4mReader::next_frame() {
    return line_starting("FRAME", "there is no FRAME header where one is due");
}

void Y4mReader::read(std::span<std::uint8_t> plane) {
    if (std::fread(plane.data(), 1, plane.size(), file_.get()) == plane.size()) return;
    refuse(std::ferror(file_.get()) != 0 ? last_error() : "it is cut off within the frame");
}

std::optional<double> Y4mReader::progress() const {
    struct stat status {};
    if (::fstat(::fileno(file_.get()), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
        return std::nullopt;
    return static_cast<double>(::lseek(::fileno(file_.get()), 0, SEEK_CUR)) /
           static_cast<double>(status.st_size);
}

bool Y4mReader::is_at(const std::string& path) const {
    struct stat own {};
    struct stat other {};
    return ::fstat(::fileno(file_.get()), &own) == 0 && S_ISREG(own.st_mode) &&
           (path == "-" ? ::fstat(STDOUT_FILENO, &other) : ::stat(path.c_str(), &other)) == 0 &&
           own.st_dev == other.st_dev && own.st_ino == other.st_ino;
}

Y4mWriter::Y4mWriter(const std::string& path, std::string_view header)
    : name_(path == "-" ? "standard output" : path), file_(open_video(path, "wb", stdout)) {
    check(file_ != nullptr);
    if (::isatty(::fileno(file_.get())) != 0)
        throw std::runtime_error("the video would go to a terminal. Name a file for it, or pipe it on");
    write_line(header);
    flush();
}

void Y4mWriter::check(bool succeeded) const {
    if (!succeeded) throw std::runtime_error(fmt::format("cannot write {}: {}", name_, last_error()));
}

void Y4mWriter::write_line(std::string_view line) {
    check(std::fwrite(line.data(), 1, line.size(), file_.get()) == line.size() &&
          std::fputc('\n', file_.get()) != EOF);
}

void Y4mWriter::write(std::span<const std::uint8_t> bytes) {
    check(std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size());
}

void Y4mWriter::flush() {
    check(std::fflush(file_.get()) == 0);
}

}  // namespace example
